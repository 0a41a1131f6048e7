from support.model_fixtures import hosted_smol, hosting_extra, smol_directory, tiny_qwen_directory  # noqa: F401
