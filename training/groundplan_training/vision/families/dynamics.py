"""Questions about task dynamics (steps, motion and progress) and the best next move."""

from collections.abc import Iterator, Sequence

from groundplan.vision.questions import Question, build_next_step_question, build_success_question
from groundplan_training.vision.families.drafts import QuestionDraft, format_rounded, format_yes_no
from groundplan_training.vision.motion import Phase, list_moves
from groundplan_training.vision.recording import Recording


def compute_boundary_margin(recording: Recording) -> int:
    """Return the distance in frames from a step boundary of `recording` within which a frame's step is
    ambiguous.
    """
    return max(1, recording.frame_count // 25)


def generate_dynamics_questions(
    recording: Recording, frame: int, phases: Sequence[Phase], selected_frames: Sequence[int]
) -> Iterator[QuestionDraft]:
    """Yield questions about progress, steps and motion at `frame` of `recording`.

    `phases` are the episode's motion phases, and `selected_frames` are all the frames selected from it.
    """
    task, steps = recording.task, [step.text for step in recording.steps]
    completed_count, progress = recording.count_completed_steps(frame), recording.compute_progress(frame)
    reason = (
        f"The robot has yet to {steps[completed_count]}."
        if completed_count < len(steps)
        else "Every step is done."
    )
    yield QuestionDraft(
        "progress",
        Question("How far along is the task?", "progress", task=task),
        format_rounded(progress, 0.1),
        reason,
        ["How far along am I?", "How much of the task is done?"],
        outcome=format_rounded(progress, 0.25),
    )
    if all(abs(frame - boundary) >= compute_boundary_margin(recording) for boundary in recording.boundaries):
        for index in range(max(0, completed_count - 2), min(len(steps), completed_count + 2)):
            if steps.count(steps[index]) == 1:
                yield QuestionDraft(
                    "done",
                    build_success_question(task, steps[index]),
                    format_yes_no(index < completed_count),
                    reason,
                )
        if completed_count < len(steps):
            count_reason = f"{completed_count} of {len(steps)} steps are done."
            yield QuestionDraft(
                "next", build_next_step_question(task, steps), steps[completed_count], count_reason
            )

    phase = next((phase for phase in phases if phase.start <= frame < phase.end), None)
    if (
        phase
        and (
            earlier_frame := next(
                (
                    f
                    for f in selected_frames
                    if phase.start <= f <= frame - compute_boundary_margin(recording)
                ),
                None,
            )
        )
        is not None
    ):
        question = Question(
            "Which move did the robot make between the frames?", "choice", list_moves(recording.directions)
        )
        yield QuestionDraft(
            "motion",
            question,
            phase.move,
            "I compare the gripper in both frames.",
            earlier_frame=earlier_frame,
        )


def generate_decision_questions(
    recording: Recording, frame: int, phases: Sequence[Phase]
) -> Iterator[QuestionDraft]:
    """Yield a question about the best move at `frame` of `recording`, if the frame is well inside one of
    `phases`.

    It shows the step's first frame and the current one. The demonstrated move is the label.
    """
    index = recording.count_completed_steps(frame)
    phase = next(
        (phase for phase in phases if phase.start <= frame <= phase.end - compute_boundary_margin(recording)),
        None,
    )
    if phase and index < len(recording.steps):
        yield QuestionDraft(
            "move",
            Question(
                "What should the robot do right now?",
                "choice",
                list_moves(recording.directions),
                recording.task,
            ),
            phase.move,
            f"The step is to {recording.steps[index].text}.",
            ["What should I do right now?", "Which move is best now?"],
            earlier_frame=recording.steps[index].start,
        )
