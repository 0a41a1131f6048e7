// A plan from the user's file, which is validated instead of calling the planner.

import { getElement } from "../dom.js";

/** Return an object whose `plan` is cleared when the form is edited or submitted. */
export function createUserPlanRef() {
  const userPlan = { plan: undefined };
  for (const event of ["input", "submit"])
    getElement("task-form").addEventListener(event, () => (userPlan.plan = undefined));
  return userPlan;
}
