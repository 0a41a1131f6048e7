"""Code as Policies: the model generates a program, and then each undefined function that it calls."""

from dataclasses import dataclass

from groundplan.episodes.policies.history import PolicyState
from groundplan.episodes.policies.matching import ParsedReply
from groundplan.episodes.policies.model_client import TRACE_MODULE, PolicyModelClient
from groundplan.episodes.policies.programs import (
    MAX_SOURCE_CHARS,
    GeneratedFunction,
    Program,
    ReplayHandler,
    extract_code,
    extract_definitions,
)
from groundplan.episodes.policies.sandbox import ActionRequest, ProgramExit, Sandbox, UndefinedCall
from groundplan.episodes.policy import Decision, PolicyInput
from groundplan.errors import ModelFailed
from groundplan.runtime.context import Context

_MAX_FUNCTIONS = 16
_GOAL_NOT_REACHED_FEEDBACK = "It came to its end, but the goal is not reached."


class CodePolicyState(PolicyState, frozen=True, tag="Workbench"):
    """The suspended program, if any, and the feedback on the previous one."""

    program: Program | None = None
    feedback: str = ""
    """The outcome of the previous program, kept until the model generates the next."""


@dataclass(frozen=True)
class CodeAsPolicies:
    """Selects actions by running a model-generated program in `sandbox`."""

    model_client: PolicyModelClient
    sandbox: Sandbox

    async def select_action(self, policy_input: PolicyInput, context: Context) -> Decision:
        """Resume the stored program, or generate a new one, and return its next action."""
        step = _StepExecutor(
            self.model_client, self.sandbox, policy_input, CodePolicyState.from_input(policy_input).feedback
        )
        decision = await self.model_client.run_with_fallback(step.execute_step, policy_input, context)
        # An action that the program did not select invalidates its replay history, so discard the program.
        return (
            decision
            if decision.policy_state
            else decision._replace(policy_state=CodePolicyState(None, step.feedback).to_json())
        )


@dataclass
class _StepExecutor:
    model_client: PolicyModelClient
    sandbox: Sandbox
    policy_input: PolicyInput
    feedback: str
    error: str = ""

    async def execute_step(self, context: Context) -> Decision:
        """Resume the program, or generate up to 1 + `retries` new ones, and return the first action."""
        suspended_program = CodePolicyState.from_input(self.policy_input).program
        if suspended_program and (
            decision := await self._run_program(
                suspended_program.record_outcome(not self.policy_input.observation.failed), context
            )
        ):
            return decision
        for _ in range(1 + self.model_client.settings.retries):
            prompt = await self.model_client.build_prompt(
                "code_as_policies", {"feedback": self.feedback}, self.policy_input, context
            )
            code = extract_code(await self.model_client.generate_reply(prompt, context))
            if decision := await self._run_program(Program(code), context):
                return decision
        if self.model_client.settings.fallback:
            raise ModelFailed(f"the model's program produced no action. {self.error}", reason="unreadable")
        return await self.model_client.resolve_action(
            ParsedReply(code, self.error), self.policy_input, context
        )

    async def _run_program(self, program: Program, context: Context) -> Decision | None:
        """Run `program` until its next action. If it produces none, set `feedback` and return None."""
        while True:
            replay = ReplayHandler(
                program, self.policy_input, self.model_client.create_notation(self.policy_input)
            )
            with context.record_stage(TRACE_MODULE, "tool") as entry:
                if len(program.text) > MAX_SOURCE_CHARS:
                    result: ActionRequest | UndefinedCall | ProgramExit = ProgramExit(
                        f"It is longer than {MAX_SOURCE_CHARS} characters."
                    )
                else:
                    result = await self.sandbox.run_program(program.source, replay, context.deadline)
                if isinstance(result, UndefinedCall) and not self._can_generate_function(result, program):
                    result = ProgramExit(f"NameError: {result.name[:80]} is not defined")
                if isinstance(result, ProgramExit) and result.error:
                    entry.outcome, entry.detail = "failed", result.error
            match result:
                case ActionRequest(action):
                    reason = None if program.history else program.text
                    return Decision(action, "model", CodePolicyState(replay.program).to_json(), reason)
                case UndefinedCall():
                    program = program.add_function(await self._generate_function(result, program, context))
                case ProgramExit(error):
                    self.error = error or _GOAL_NOT_REACHED_FEEDBACK
                    fields = {"program": program.text[:MAX_SOURCE_CHARS], "outcome": self.error}
                    self.feedback = (
                        self.model_client.render_template("code_feedback", fields, self.policy_input) + "\n\n"
                    )
                    return None

    def _can_generate_function(self, missing: UndefinedCall, program: Program) -> bool:
        return (
            program.get_call_depth(missing) <= self.model_client.settings.depth
            and len(program.functions) < _MAX_FUNCTIONS
            and all(function.name != missing.name for function in program.functions)
        )

    async def _generate_function(
        self, missing: UndefinedCall, program: Program, context: Context
    ) -> GeneratedFunction:
        """Request the function `missing` in a second chat turn, so that the model sees the robot API and
        scene.
        """
        fields = {"name": missing.name, "call": missing.call}
        messages = [
            *await self.model_client.build_prompt(
                "code_as_policies", {"feedback": ""}, self.policy_input, context
            ),
            {"role": "assistant", "content": f"```python\n{program.text}\n```"},
            {
                "role": "user",
                "content": self.model_client.render_template("code_function", fields, self.policy_input),
            },
        ]
        code = extract_definitions(await self.model_client.generate_reply(messages, context))
        return GeneratedFunction(missing.name, code, program.get_call_depth(missing))
