// Swagger UI. Its validator is disabled because it would send the document's URL to swagger.io.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#reference", deepLinking: true, validatorUrl: null });
