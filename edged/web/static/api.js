// Calls to the daemon. Pictures are fetched too, because an <img> cannot send the token.

const TIMEOUT_MS = 3000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export function rememberToken(token) {
  localStorage.setItem("edged-token", token.replace(/[^ -~]/g, "").trim());
}

export async function call(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: { Authorization: `Bearer ${localStorage.getItem("edged-token") ?? ""}`, "Content-Type": "application/json" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) throw new Refused(response.status, (await response.json()).error);
  return response;
}

export async function showPicture(image, path) {
  image.removeAttribute("src");
  image.dataset.wanted = path;
  const blob = await (await call(path)).blob();
  if (image.dataset.wanted !== path) return;
  const url = URL.createObjectURL(blob);
  image.onload = image.onerror = () => URL.revokeObjectURL(url);
  image.src = url;
}
