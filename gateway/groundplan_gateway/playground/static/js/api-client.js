// HTTP client. URLs are relative, so the page also works under a proxy's path prefix.

/** The codes of errors after which the same request may succeed. */
export const TRANSIENT_ERROR_CODES = ["unreachable", "unreadable", "overloaded", "rate_limited"];

let apiKey = "";

/** Set the API key for later requests. It is kept in memory only. */
export const setApiKey = (text) => (apiKey = text.trim());
/** Return whether an API key is set. */
export const hasApiKey = () => apiKey !== "";
/** Return the absolute URL of the relative `path`. */
export const resolveUrl = (path) => new URL(path, document.baseURI).href;
/** Return a promise that resolves after `ms` milliseconds. */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** An error whose `details` are those of a problem document: `code`, `detail`, and optionally `field` or `line`. */
export class ApiError extends Error {
  constructor(details) {
    super(details.detail);
    this.details = details;
  }
}

/** Return the response `data`, the server's `timings` and the round-trip time `ms`. Throws ApiError. */
export async function sendRequest({ path, body, upload, skipsCache }, signal) {
  const headers = { "Content-Type": upload ? "application/octet-stream" : "application/json" };
  // Header values are byte strings, and the server decodes them as UTF-8.
  if (apiKey) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(apiKey))}`;
  if (skipsCache) headers["Cache-Control"] = "no-store";
  const startTime = performance.now();
  let response;
  try {
    response = await fetch(path, {
      method: body || upload ? "POST" : "GET",
      headers,
      body: upload ?? JSON.stringify(body),
      signal,
    });
  } catch {
    throw new ApiError({ code: "unreachable", detail: "The service does not answer. Is it still running?" });
  }
  const data = await response.json().catch(() => null);
  if (!response.ok || data === null) throw new ApiError(extractErrorDetails(data, response));
  return { data, timings: parseServerTimings(response), ms: performance.now() - startTime };
}

function extractErrorDetails(data, { status, statusText }) {
  if (data?.code) return data;
  if (data?.error?.code)
    return { code: data.error.code, detail: data.error.message, field: data.error.param };
  return { code: "unreadable", detail: `The answer was not the service's: HTTP ${status} ${statusText}` };
}

function parseServerTimings(response) {
  const entries = (response.headers.get("Server-Timing") ?? "").matchAll(
    /([^\s,;]+)[^,]*?;\s*dur=([\d.e+-]+)/g,
  );
  return Array.from(entries, ([, name, ms]) => ({ name, ms: Number(ms) }));
}
