// The split, the filters and the open episodes live in the address, and nowhere else.
"use strict";

const FILTERS = ["text", "team", "verdict", "cause", "blame", "disagree"];

const readAddress = () => Object.fromEntries([...new URLSearchParams(location.hash.slice(1))].filter(([, value]) => value));

/** The address with these changes. An empty value removes its key. A bare "#" would scroll to the top. */
function addressWith(changes) {
  const state = Object.entries({ ...readAddress(), ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(state).toString() || "-"}`;
}

/** Change the view in place. Only opening an episode, which is a link, adds a step for Back to undo. */
function changeAddress(changes) {
  location.replace(addressWith(changes));
  followAddress();
}
