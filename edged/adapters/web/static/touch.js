// What phones and panels need.

const DOUBLE_TAP_MS = 600;
const DOUBLE_TAP_PIXELS = 24;

/** The style sheets change their layout at the same width. */
export const isWideScreen = () => matchMedia("(min-width: 50rem)").matches;

/**
 * A gloved hand often taps twice. If the first tap changed the screen, the second must not press what is there now.
 * Nor may it press a control that has `data-once` again.
 */
export function ignoreSecondTaps() {
  let first = null;
  function onClick(event) {
    if (event.detail === 0) return; // from the keyboard
    const control = event.target.closest("a, button");
    const isSecond =
      first &&
      event.timeStamp - first.time < DOUBLE_TAP_MS &&
      Math.hypot(event.clientX - first.x, event.clientY - first.y) < DOUBLE_TAP_PIXELS;
    if (isSecond && (control !== first.control || control.hasAttribute("data-once"))) {
      event.preventDefault();
      event.stopPropagation();
    } else {
      first = control && { control, time: event.timeStamp, x: event.clientX, y: event.clientY };
    }
  }
  addEventListener("click", onClick, { capture: true });
}
