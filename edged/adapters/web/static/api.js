// Calls to the daemon. Pictures are fetched too, because an <img> cannot send the token.

const TOKEN_KEY = "edged-token";
const USUAL_TIMEOUT_MS = 10_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function hasToken() {
  return Boolean(localStorage.getItem(TOKEN_KEY));
}

export function rememberToken(token) {
  // A header takes only ASCII, and a pasted token often brings invisible characters.
  localStorage.setItem(TOKEN_KEY, token.replace(/[^ -~]/g, "").trim() || "?");
}

/** Gives the answer as JSON, or as a blob if that is what `read` says. Aborting `stop` gives up early. */
export async function call(path, { body, read = "json", timeoutMs = USUAL_TIMEOUT_MS, stop = new AbortController() } = {}) {
  const timer = setTimeout(() => stop.abort(), timeoutMs);
  try {
    const response = await fetch(`api/${path}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: { Authorization: `Bearer ${localStorage.getItem(TOKEN_KEY) ?? ""}`, "Content-Type": "application/json" },
      signal: stop.signal,
    });
    if (!response.ok) throw new Refused(response.status, (await response.json()).error);
    return await response[read]();
  } catch (error) {
    throw error instanceof Refused ? error : new Error("The daemon does not answer");
  } finally {
    clearTimeout(timer);
  }
}
