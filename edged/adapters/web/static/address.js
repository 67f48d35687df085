// Every screen has an address after the #, so that Back, reload and a shared link work.

import { useEffect, useState } from "./libraries/preact.js";

/** A query string, without the values that are empty. */
export function asQuery(values = {}) {
  const given = Object.entries(values).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function addressOf(screen, values) {
  return `#/${screen}${asQuery(values)}`;
}

/** If it is there already, the screen gets its values again, and so can load afresh. */
export function goTo(screen, values) {
  const before = location.href;
  location.assign(addressOf(screen, values));
  if (location.href === before) dispatchEvent(new Event("hashchange"));
}

/** Goes there without a new step for the Back button. */
export function replaceAddress(screen, values) {
  location.replace(addressOf(screen, values));
}

function readAddress() {
  const [screen, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { screen, values: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

export function useAddress() {
  const [address, setAddress] = useState(readAddress);
  useEffect(() => {
    const follow = () => setAddress(readAddress());
    addEventListener("hashchange", follow);
    follow();
    return () => removeEventListener("hashchange", follow);
  }, []);
  return address;
}
