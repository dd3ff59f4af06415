// Gives the keys to the player that the user is looking at, whichever control was used last.

const LONG_MOVE = 20;

const KEYS = {
  " ": BUTTONS.toggle,
  ArrowLeft: BUTTONS.back,
  ArrowRight: BUTTONS.forward,
  p: BUTTONS.previousEvent,
  n: BUTTONS.nextEvent,
  P: BUTTONS.previousEvent,
  N: BUTTONS.nextEvent,
};

const KEYS_WITH_SHIFT = {
  ArrowLeft: (player) => player.move(-LONG_MOVE),
  ArrowRight: (player) => player.move(LONG_MOVE),
  P: KEYS.p,
  N: KEYS.n,
};

// These go on scrolling the page until a player has the focus.
const KEYS_WITH_FOCUS = {
  ...KEYS,
  ArrowDown: BUTTONS.back,
  ArrowUp: BUTTONS.forward,
  PageDown: KEYS_WITH_SHIFT.ArrowLeft,
  PageUp: KEYS_WITH_SHIFT.ArrowRight,
  Home: (player) => player.seek(0),
  End: (player) => player.seek(player.length - 1),
};

function heightInView(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.min(bottom, innerHeight) - Math.max(top, 0);
}

// The focused player, or else the one most in view. Below the last player there is none.
function watchedRoot() {
  const focused = document.activeElement.closest(".player");
  if (focused && heightInView(focused) > 0) {
    return focused;
  }
  const [root] = [...players.keys()].sort((one, other) => heightInView(other) - heightInView(one));
  return root?.getBoundingClientRect().bottom > 0 ? root : null;
}

// Space still presses a button that is none of the player's, and a table still scrolls.
function isForBrowser({ key, target, ctrlKey, metaKey, altKey }) {
  const pressesButton = key === " " && target.matches("button:not([data-does]), summary");
  return ctrlKey || metaKey || altKey || pressesButton || target.closest(".scroll, pre");
}

function actionOf(event, root) {
  if (event.shiftKey) {
    return KEYS_WITH_SHIFT[event.key];
  }
  return (root.contains(event.target) ? KEYS_WITH_FOCUS : KEYS)[event.key];
}

document.addEventListener("keydown", (event) => {
  const root = watchedRoot();
  const action = root && !isForBrowser(event) && actionOf(event, root);
  if (action) {
    event.preventDefault();
    action(players.get(root));
    if (heightInView(root) <= 0) {
      root.scrollIntoView();
    }
  }
});

// Some browsers press a focused button when Space is let go.
document.addEventListener("keyup", (event) => {
  if (event.key === " " && event.target.matches("[data-does]")) {
    event.preventDefault();
  }
});
