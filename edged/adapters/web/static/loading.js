// Hooks that load from the daemon for as long as their component is on the screen.

import { call } from "./api.js";
import { useEffect, useState } from "./libraries/preact.js";

const PICTURE_TIMEOUT_MS = 60_000;
const RETRY_MS = 2000;

/**
 * Asks for `path`, and again `everyMs` after each answer. Without `everyMs` it asks until it has one.
 * `data` is the last good answer. It may be that of an earlier path, and `isCurrent` says whether it is.
 */
export function useAnswer(path, { everyMs, timeoutMs } = {}) {
  const [state, setState] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    if (!path) return;
    let timer, stop;
    let isWanted = true;
    async function ask() {
      stop = new AbortController();
      const [data, error] = await call(path, { stop, timeoutMs }).then((data) => [data], (error) => [null, error]);
      if (!isWanted) return;
      setState((old) => (error ? { ...old, error, errorPath: path } : { data, path, answeredAt: Date.now() }));
      if (everyMs || error) timer = setTimeout(ask, everyMs ?? RETRY_MS);
    }
    ask();
    return () => {
      isWanted = false;
      clearTimeout(timer);
      stop.abort();
    };
  }, [path, round]);
  return {
    data: state.data,
    isCurrent: Boolean(path) && state.path === path,
    answeredAt: state.answeredAt,
    error: state.errorPath === path ? state.error : undefined,
    refresh: () => setRound((old) => old + 1),
  };
}

let lastInTurn = Promise.resolve();

/** Gives { href, width, height } once the picture can be shown, or { error }. Those `inTurn` load one at a time. */
export function usePicture(path, { inTurn = false } = {}) {
  const [state, setState] = useState({});
  useEffect(() => {
    if (!path) return;
    let href, timer, stop;
    let isWanted = true;
    async function load() {
      if (!isWanted) return;
      try {
        stop = new AbortController();
        const blob = await call(path, { read: "blob", timeoutMs: PICTURE_TIMEOUT_MS, stop });
        if (!isWanted) return;
        href = URL.createObjectURL(blob);
        const image = new Image();
        await new Promise((onload, onerror) => Object.assign(image, { onload, onerror, src: href }));
        if (isWanted) setState({ path, picture: { href, width: image.naturalWidth, height: image.naturalHeight } });
      } catch (error) {
        if (!isWanted) return;
        setState({ path, picture: { error: error.message ?? "The picture cannot be shown" } });
        const mayPass = !href && (error.status ?? 503) === 503;
        if (mayPass) timer = setTimeout(start, RETRY_MS);
      }
    }
    const start = () => (inTurn ? (lastInTurn = lastInTurn.then(load)) : load());
    start();
    return () => {
      isWanted = false;
      clearTimeout(timer);
      stop?.abort();
      URL.revokeObjectURL(href ?? "");
      setState({});
    };
  }, [path]);
  return state.path === path && path ? state.picture : {};
}
