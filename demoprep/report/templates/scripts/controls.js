// Connects each player to its buttons, its keys and its timeline, and to the links to its steps.

const LONG_MOVE = 20;
const players = new Map();

// A button names one of these in its attribute data-does.
const BUTTONS = {
  toggle: (player) => playAlone(player),
  back: (player) => player.move(-1),
  forward: (player) => player.move(1),
  previousEvent: (player) => player.previousEvent(),
  nextEvent: (player) => player.nextEvent(),
};

const KEYS = {
  " ": BUTTONS.toggle,
  ArrowLeft: BUTTONS.back,
  ArrowDown: BUTTONS.back,
  ArrowRight: BUTTONS.forward,
  ArrowUp: BUTTONS.forward,
  PageDown: (player) => player.move(-LONG_MOVE),
  PageUp: (player) => player.move(LONG_MOVE),
  Home: (player) => player.seek(0),
  End: (player) => player.seek(player.length - 1),
  p: BUTTONS.previousEvent,
  n: BUTTONS.nextEvent,
};

const KEYS_WITH_SHIFT = {
  ArrowLeft: KEYS.PageDown,
  ArrowRight: KEYS.PageUp,
  P: KEYS.p,
  N: KEYS.n,
};

function playAlone(player) {
  for (const other of players.values()) {
    if (other !== player) {
      other.pause();
    }
  }
  player.toggle();
}

function connectKeys(root, player) {
  root.addEventListener("keydown", (event) => {
    const isForBrowser = event.ctrlKey || event.metaKey || event.altKey;
    const pressesButton = event.key === " " && event.target.matches("button");
    const action = (event.shiftKey ? KEYS_WITH_SHIFT : KEYS)[event.key];
    if (action && !isForBrowser && !pressesButton && !event.target.matches("select")) {
      event.preventDefault();
      action(player);
    }
  });
}

function connectTimeline(tracks, player) {
  function seekToPointer(event) {
    const box = tracks.getBoundingClientRect();
    player.seek(Math.floor(((event.clientX - box.left) / box.width) * player.length));
  }
  tracks.addEventListener("pointerdown", (event) => {
    if (event.button === 0) {
      tracks.setPointerCapture(event.pointerId);
      seekToPointer(event);
    }
  });
  tracks.addEventListener("pointermove", (event) => {
    if (tracks.hasPointerCapture(event.pointerId)) {
      seekToPointer(event);
    }
  });
}

for (const root of document.querySelectorAll(".player")) {
  const player = new Player(root);
  players.set(root, player);
  for (const button of root.querySelectorAll("[data-does]")) {
    button.addEventListener("click", () => BUTTONS[button.dataset.does](player));
  }
  for (const canvas of root.querySelectorAll("canvas")) {
    canvas.addEventListener("click", () => playAlone(player));
  }
  connectKeys(root, player);
  connectTimeline(root.querySelector(".tracks"), player);
}

// Following a link to a player also gives it the focus, so that the keys work at once.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-step]");
  if (link) {
    players.get(document.querySelector(link.hash)).seek(Number(link.dataset.step));
  }
});
