// Keeps each player's step over a reload. A page that is made anew with another start ignores it.

function memoryKey(root, player) {
  return JSON.stringify([location.pathname, root.querySelector("h3").textContent, player.start]);
}

function rememberSteps() {
  for (const [root, player] of players) {
    sessionStorage.setItem(memoryKey(root, player), player.step);
  }
}

function recallSteps() {
  for (const [root, player] of players) {
    player.seek(Number(sessionStorage.getItem(memoryKey(root, player)) ?? player.start));
  }
}

try {
  recallSteps();
  addEventListener("pagehide", rememberSteps);
} catch {
  // A browser may refuse storage to a local file. The players then begin at their starts.
}
