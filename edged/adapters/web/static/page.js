// The whole page: the header that is always in view, and the screen that the address names.
// Part ids and kinds come from outside. They stay text because nothing here sets HTML from a string.

import { useAddress } from "./address.js";
import { html, render, useEffect, useLayoutEffect, useState } from "./libraries/preact.js";
import { useAnswer } from "./loading.js";
import { Header } from "./pieces/header.js";
import { LineScreen } from "./screens/line.js";
import { LoginScreen } from "./screens/login.js";
import { PartScreen } from "./screens/part.js";
import { QueueScreen } from "./screens/queue.js";
import { SearchScreen } from "./screens/search.js";
import { StationScreen } from "./screens/station.js";
import { ignoreSecondTaps } from "./touch.js";

const SCREENS = { station: StationScreen, review: QueueScreen, part: PartScreen, find: SearchScreen };
const POLL = { everyMs: 500, timeoutMs: 3000 };
const OLDEST_LIVE_MS = POLL.everyMs + POLL.timeoutMs;

/** A phone that wakes still holds its last answer, which must not be drawn as if it were live. */
function useRedrawOnWaking() {
  const [, redraw] = useState(0);
  useEffect(() => document.addEventListener("visibilitychange", () => redraw((count) => count + 1)), []);
}

function Page() {
  const { screen, values } = useAddress();
  const live = useAnswer("live", POLL);
  const line = live.data;
  const isLive = !live.error && Date.now() - live.answeredAt < OLDEST_LIVE_MS;
  useRedrawOnWaking();
  useLayoutEffect(() => scrollTo(0, 0), [screen]);
  useEffect(() => {
    document.title = line ? `${line.line} · edged` : "edged";
  }, [line?.line]);

  if (live.error?.status === 401) return html`<${LoginScreen} />`;
  const Screen = Object.hasOwn(SCREENS, screen) ? SCREENS[screen] : LineScreen;
  return html`
    <${Header} screen=${screen} live=${live} isLive=${isLive} />
    ${line && html`<${Screen} line=${line} isLive=${isLive} values=${values} />`}
  `;
}

ignoreSecondTaps();
render(html`<${Page} />`, document.body);
