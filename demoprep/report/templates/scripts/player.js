// Plays, pauses, steps and seeks one episode. A player may hold only some of its episode's steps,
// and a "position" counts those. Only seeking crosses a gap between them. players.py gives the data:
//
//   length           how many steps the episode has
//   start            the step to show first
//   stepsPerSecond   the speed to play at
//   hasClock         whether that is the real speed
//   steps            the step at each position, rising
//   eventful         the positions that have a reward or another event
//   texts            for each heading of the readout, the text at each position
//   pictures         for each camera, the JPEG at each position, in base64
//   values           for each position, the value of each plotted line, as base64 of float32

class Player {
  #root;
  #data;
  #screen;
  #position = 0;
  #animation = null;

  constructor(root) {
    this.#root = root;
    this.#data = JSON.parse(root.querySelector("script").textContent);
    this.#screen = new StepScreen(root, this.#data);
    this.seek(this.#data.start);
  }

  get length() {
    return this.#data.length;
  }

  get start() {
    return this.#data.start;
  }

  get step() {
    return this.#data.steps[this.#position];
  }

  get isPlaying() {
    return this.#animation !== null;
  }

  // Goes to this step, or to the nearest one that the player holds.
  seek(step) {
    const { steps } = this.#data;
    let nearest = 0;
    steps.forEach((held, position) => {
      if (Math.abs(held - step) < Math.abs(steps[nearest] - step)) {
        nearest = position;
      }
    });
    this.#stopAt(nearest);
  }

  move(positions) {
    this.#stopAt(this.#towards(this.#position + positions));
  }

  nextEvent() {
    const next = this.#data.eventful.find((position) => position > this.#position);
    this.#stopAt(this.#towards(next ?? this.#position));
  }

  previousEvent() {
    const previous = this.#data.eventful.findLast((position) => position < this.#position);
    this.#stopAt(this.#towards(previous ?? this.#position));
  }

  toggle() {
    if (this.isPlaying) {
      this.pause();
    } else {
      this.#play();
    }
  }

  pause() {
    cancelAnimationFrame(this.#animation);
    this.#animation = null;
    this.#root.querySelector(".play").textContent = "Play";
  }

  // The clock sets the pace, so a slow device skips steps and keeps the speed.
  #play() {
    if (this.step === this.length - 1) {
      this.#show(this.#towards(0));
    }
    const end = this.#towards(Infinity);
    const speed = this.#root.querySelector("select");
    let progress = this.#position;
    let before = null;
    const advance = (now) => {
      // A hidden tab gets no animation frames, and should go on from where it was.
      const longestGapSeconds = 1;
      const seconds = Math.min((now - (before ?? now)) / 1000, longestGapSeconds);
      before = now;
      progress += seconds * this.#data.stepsPerSecond * Number(speed.value);
      this.#show(Math.min(Math.floor(progress), end));
      if (this.#position === end) {
        this.pause();
      } else {
        this.#animation = requestAnimationFrame(advance);
      }
    };
    this.#animation = requestAnimationFrame(advance);
    this.#root.querySelector(".play").textContent = "Pause";
  }

  // The position that is reached on the way to this one, stopping at a gap or at an end.
  #towards(target) {
    const { steps } = this.#data;
    const direction = Math.sign(target - this.#position);
    let position = this.#position;
    while (position !== target && steps[position + direction] === steps[position] + direction) {
      position += direction;
    }
    return position;
  }

  #stopAt(position) {
    this.pause();
    this.#show(position);
  }

  #show(position) {
    this.#position = position;
    this.#screen.show(this.#position);
  }
}
