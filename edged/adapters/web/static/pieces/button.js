import { html } from "../libraries/preact.js";

/** It keeps its place and the keyboard's focus while it is off. `shortcut` names the key that presses it. */
export function Button({ isOff = false, onClick, shortcut, children, ...attributes }) {
  return html`
    <button type="button" aria-disabled=${isOff} aria-keyshortcuts=${shortcut} onClick=${isOff ? null : onClick} ...${attributes}>
      ${children}${shortcut?.length === 1 && html`<kbd aria-hidden="true">${shortcut}</kbd>`}
    </button>
  `;
}

/** Presses the button whose shortcut this key is, unless someone is typing. */
export function pressByShortcut(event) {
  const isTyping = event.target.matches("input, select");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const controls = [...document.querySelectorAll("[aria-keyshortcuts]")];
  const control = controls.find((one) => one.getAttribute("aria-keyshortcuts").toLowerCase() === event.key.toLowerCase());
  if (control) {
    event.preventDefault();
    control.click();
  }
}
