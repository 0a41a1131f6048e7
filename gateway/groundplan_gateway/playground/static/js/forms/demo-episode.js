// Runs a demo episode through the public endpoints, as a robot client would. The simulator is on the server.

import { TRANSIENT_ERROR_CODES, sleep, sendRequest } from "../api-client.js";

const STEP_INTERVAL_MS = matchMedia("(prefers-reduced-motion: reduce)").matches ? 0 : 250;
const [RETRY_INTERVAL_MS, MAX_ATTEMPTS] = [1000, 20];

/** Retrying is safe: the simulator is stateless, and a repeated step request gets the same response. */
async function postWithRetry(path, body) {
  for (let attempt = 1; ; attempt++) {
    try {
      return (await sendRequest({ path, body })).data;
    } catch (error) {
      if (attempt === MAX_ATTEMPTS || !TRANSIENT_ERROR_CODES.includes(error.details?.code)) throw error;
      await sleep(RETRY_INTERVAL_MS);
    }
  }
}

/** Begin an episode and return its serializable demo state. Every `failureInterval`th step will fail. */
export async function createDemo({ seed, policy, failureInterval }) {
  const { world, goal } = (await sendRequest({ path: "playground/kitchen", body: { seed } })).data;
  const { id } = (await sendRequest({ path: "v1/episodes", body: { world, goal, policy } })).data;
  return { id, seed, failureInterval, actions: [] };
}

/** Run `demo` from its recorded `actions` until it ends or `signal` aborts. A failure sets `demo.stopReason`. */
export async function runDemo(demo, signal) {
  const { id, seed, failureInterval, actions } = demo;
  let success;
  delete demo.stopReason; // A reload resumes a demo that lost its connection.
  try {
    while (!signal.aborted) {
      const [kitchen] = await Promise.all([
        postWithRetry("playground/kitchen", { seed, actions }),
        sleep(STEP_INTERVAL_MS),
      ]);
      const { observation, valid_actions } = kitchen;
      const step = { step: actions.length, observation, valid_actions, failed: actions.at(-1) === null };
      const { action } = await postWithRetry(`v1/episodes/${id}/steps`, step);
      if (kitchen.is_won || kitchen.is_out_of_steps || action === null) {
        success = kitchen.is_won;
        break;
      }
      actions.push(failureInterval && (actions.length + 1) % failureInterval === 0 ? null : action);
    }
  } catch (error) {
    demo.stopReason = error.message;
  }
  await postWithRetry(`v1/episodes/${id}/end`, { success }).catch(
    (error) => (demo.stopReason ??= error.message),
  );
}
