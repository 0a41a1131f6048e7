"""M-of-N voting over independent samples."""

from collections import Counter
from dataclasses import dataclass
from statistics import mean
from typing import Any

from groundplan.config.schema import Vote
from groundplan.errors import Unsure
from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.prompting.answers import format_plain_answer
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.strategies.permutation import PermutingSampler
from groundplan.pipeline.tasks import GoalsTask, ProblemTask, Task
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class GoalVote:
    """Votes on each goal separately, against the threshold for its type."""

    proposer: ModelProposer
    vote: Vote

    async def propose_answer(self, task: GoalsTask, context: Context) -> Candidate[Interpretation]:
        """Return the goals and required actions of `task` that reach their vote thresholds.

        `ordered_goals` is voted on as a whole. Raise Unsure if nothing is accepted.
        """
        interpretations = [
            sample.value for sample in await self.proposer.sample_candidates(task, context, self.vote.samples)
        ]
        with context.record_stage(task.module, "vote") as entry:
            goals = Counter(
                goal for interpretation in interpretations for goal in dict.fromkeys(interpretation.goals)
            )
            required_actions = Counter(
                required_action
                for interpretation in interpretations
                for required_action in _index_occurrences(interpretation.must_do)
            )
            entry.votes = {
                **goals,
                **{
                    required_action: votes
                    for (required_action, occurrence_index), votes in required_actions.items()
                    if not occurrence_index
                },
            }
            accepted_goals = [goal for goal, votes in goals.items() if votes >= self._get_threshold(goal)]
            accepted_actions = [
                required_action
                for required_action, votes in required_actions.items()
                if votes >= (self.vote.action or self._majority)
            ]
            stages, stage_votes = self._select_stages(interpretations)
            if stages:
                entry.votes[" then ".join(map(" and ".join, stages))] = stage_votes
            elif not accepted_goals and not accepted_actions:
                raise Unsure("the model's samples agree on no goal", readings=[])
        # An `avoid` entry from a single sample is kept, unless it is also an accepted goal.
        avoid = dict.fromkeys(
            entry
            for interpretation in interpretations
            for entry in interpretation.avoid
            if entry not in accepted_goals and not any(entry in stage for stage in stages)
        )
        support = mean(
            [
                *(goals[goal] for goal in accepted_goals),
                *(required_actions[required_action] for required_action in accepted_actions),
                *(stage_votes for _ in stages),
            ]
        )
        must_do = tuple(required_action for required_action, _ in accepted_actions)
        interpretation = Interpretation(
            tuple(accepted_goals),
            must_do,
            tuple(avoid),
            support / self.vote.samples,
            "model",
            ordered_goals=stages,
        )
        return Candidate(interpretation, "model", format_plain_answer(task, interpretation))

    def _select_stages(
        self, interpretations: list[Interpretation]
    ) -> tuple[tuple[tuple[str, ...], ...], int]:
        """Return the `ordered_goals` that a majority of the samples states, and its vote count.

        Raise Unsure if at least half of `interpretations` state an order, but no order has a majority.
        """
        orders = [sample.ordered_goals for sample in interpretations if sample.ordered_goals]
        if 2 * len(orders) < len(interpretations):
            return (), 0
        ballots = [tuple(map(frozenset, stages)) for stages in orders]
        ballot, votes = Counter(ballots).most_common(1)[0]
        if votes < self._majority:
            raise Unsure("the model's samples disagree on the order of the goals", readings=[])
        return orders[ballots.index(ballot)], votes

    @property
    def _majority(self) -> int:
        return self.vote.samples // 2 + 1

    def _get_threshold(self, goal: str) -> int:
        is_about_one_object = "," not in goal and not goal.startswith("(")
        return (self.vote.node if is_about_one_object else self.vote.edge) or self._majority


def _index_occurrences(required_actions: tuple[str, ...]) -> list[tuple[str, int]]:
    """Pair each of `required_actions` with its occurrence index, so that a second TOUCH is voted on
    separately.
    """
    return [
        (required_action, required_actions[:index].count(required_action))
        for index, required_action in enumerate(required_actions)
    ]


def _compute_overlap(steps: set[Any], references: list[set[Any]]) -> float:
    """Return the sum of the F2 scores of `steps` against each of `references` (minimum Bayes risk selection).

    F2 weights recall, since a missing step usually invalidates an answer and a surplus one seldom does.
    """
    return sum(5 * len(steps & other) / max(1, len(steps) + 4 * len(other)) for other in references)


@dataclass(frozen=True)
class AnswerVote:
    """Votes on complete answers, since steps from different plans cannot be combined."""

    proposer: ModelProposer
    vote: Vote
    skip_rejected: bool

    async def propose_answer(self, task: Task[Any], context: Context) -> Candidate[Any]:
        """Return the answer to `task` that ranks first by `vote.select`, or the earliest of a tie.

        With `skip_rejected`, prefer the highest-ranked one that passes validation.
        """
        sampler = PermutingSampler(self.proposer) if self.vote.permute else self.proposer
        samples = await sampler.sample_candidates(task, context, self.vote.samples)
        with context.record_stage(task.module, "vote") as entry:
            ballots = [format_plain_answer(task, sample.value) for sample in samples]
            entry.votes = dict(Counter(ballots).most_common())
        ranked = [samples[ballots.index(ballot)] for ballot in entry.votes]
        if self.vote.select == "overlap" and isinstance(task, ProblemTask):
            step_sets = [set(sample.value) for sample in samples]
            ranked.sort(key=lambda candidate: -_compute_overlap(set(candidate.value), step_sets))
        for candidate in ranked:
            if not (self.skip_rejected and await candidate.is_rejected(task, context)):
                return candidate
        return ranked[0]
