// Makes the players, and connects each to its buttons and to the links to its steps.

const players = new Map();

// A button names one of these in its attribute data-does.
const BUTTONS = {
  toggle: (player) => playAlone(player),
  back: (player) => player.move(-1),
  forward: (player) => player.move(1),
  previousEvent: (player) => player.previousEvent(),
  nextEvent: (player) => player.nextEvent(),
};

function playAlone(player) {
  for (const other of players.values()) {
    if (other !== player) {
      other.pause();
    }
  }
  player.toggle();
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
}

// Following a link to a player also gives it the focus, so that the keys work at once.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-step]");
  if (link) {
    players.get(document.querySelector(link.hash)).seek(Number(link.dataset.step));
  }
});
