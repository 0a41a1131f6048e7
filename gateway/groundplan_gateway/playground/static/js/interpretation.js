// Helpers for an interpretation: the `goals`, `ordered_goals`, `must_do` and `avoid` of an instruction.

/** Return the request `fields` with the goals of `interpretation`, and the constraints of both. */
export function mergeInterpretation(fields, interpretation) {
  const mergeList = (name) => [...(fields[name] ?? []), ...(interpretation[name] ?? [])];
  const { goals, ordered_goals } = interpretation;
  return { ...fields, goals, ordered_goals, must_do: mergeList("must_do"), avoid: mergeList("avoid") };
}

/** Return one line of text for each stage, each other goal and each constraint of `interpretation`. */
export function describeInterpretation({ goals = [], ordered_goals = [], must_do = [], avoid = [] }) {
  return [
    ...ordered_goals.map((stage, index) => `${index ? "then" : "first"} ${stage.join(" and ")}`),
    ...goals.filter((goal) => !ordered_goals.flat().includes(goal)),
    ...must_do.map((action) => `do ${action}`),
    ...avoid.map((entry) => `avoid ${entry}`),
  ];
}
