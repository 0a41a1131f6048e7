"""The instruction parser that all worlds share, and the example index.

An instruction passes through three stages:

1. `parser.parse_instruction` knows no world. A learned tagger (`tagger`) labels each word, and the labels
   are assembled into `commands.Step`s in execution order. Each holds a `Command`: a verb, its themes and its
   prepositional arguments.
2. `interpreter.InstructionInterpreter` grounds the steps. It evaluates conditions, tries each attachment of a
   preposition, and turns any `InstructionError` or ambiguity into `Unsure`.
3. The world's `interpreter.GoalMapper` turns each command into goals.

A world supplies:

- A `scene_index.SceneIndex` of `Entity`s and their locations, with a `lexicon.Lexicon` of synonyms. The
  empty lexicon works; `household.HOUSEHOLD_LEXICON` covers homes.
- A table from verb phrases to action names, such as `verbs.COMMON_VERBS`, for `verbs.find_action`.
- `map_command`, which resolves phrases with `resolver.Resolver` and `placement.resolve_placements`. It must
  use every part of the command or raise `InstructionError`; `placement.check_no_arguments` checks that.
- `build_interpretation`, which feeds the results to a `timeline.GoalTimeline`. The timeline lets later goals
  override earlier ones, and derives `ordered_goals`.

`InstructionInterpreter(mapper).interpret_instruction(text)` then returns an `Interpretation`.
"""
