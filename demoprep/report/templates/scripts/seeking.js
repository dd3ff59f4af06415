// Seeks by a click or a drag on the timeline or on a plot.
//
// A finger may have come to scroll the page, so it seeks only by a tap, or once it moves sideways.
// The browser takes over a move up or down, and then cancels the pointer.

const SIDEWAYS_PIXELS = 10;

function connectSeeking(track, player) {
  let startX = 0;
  let isDragging = false;

  function seekToPointer(event) {
    const box = track.getBoundingClientRect();
    player.seek(Math.floor(((event.clientX - box.left) / box.width) * player.length));
  }

  function drag(event) {
    if (track.hasPointerCapture(event.pointerId)) {
      isDragging ||= Math.abs(event.clientX - startX) > SIDEWAYS_PIXELS;
      if (isDragging) {
        seekToPointer(event);
      }
    }
  }

  track.addEventListener("pointerdown", (event) => {
    if (event.button === 0) {
      track.setPointerCapture(event.pointerId);
      startX = event.clientX;
      isDragging = event.pointerType === "mouse";
      drag(event);
    }
  });
  track.addEventListener("pointermove", drag);
  track.addEventListener("click", (event) => {
    if (!isDragging) {
      seekToPointer(event);
    }
  });
}

for (const [root, player] of players) {
  for (const track of root.querySelectorAll(".tracks, .lines")) {
    connectSeeking(track, player);
  }
}
