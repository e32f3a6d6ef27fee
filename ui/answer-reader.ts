// Tells an answer from typing. A key answers only if it stands alone, with a pause before it and no key just after.
// Anything else is the user's own text, and joins what they were typing.
import type { Key } from "./keys.ts";
import { PAUSE_MS, type Typeahead } from "./typeahead.ts";

/** Longer than a slow typist's gap between the first two letters of a word. Enter ends the wait. */
const ALONE_MS = 750;

/** An input method for Chinese or Japanese types full-width letters. */
const folded = (text: string): string => text.normalize("NFKC").toLowerCase().trim();

export class AnswerReader implements Disposable {
  /** Whether a key has come that was no answer. */
  missed = false;
  /** A key that answers, unless another follows it. */
  #candidate?: { key: Key; word: string; timer: Timer };
  /** Where in the draft the text starts that was begun at this question, and so may spell an answer. */
  #start?: number;

  /** The first letter of each of `words` is its key. */
  constructor(
    private readonly words: string[],
    private readonly typeahead: Typeahead,
    private readonly done: (word: string) => void,
  ) {}

  /** The key that will answer, unless another follows it. */
  get pending(): string {
    return this.#candidate?.word[0] ?? "";
  }

  press(key: Key): void {
    const { typeahead } = this;
    this[Symbol.dispose]();
    const paused = !typeahead.untilPause;
    const idle = paused && !typeahead.hasWords;
    if (idle) this.#start = typeahead.draft.length;

    if (key.name === "enter") {
      if (idle) return this.#answer(this.words.find((word) => word === "no") ?? "");
      const spelled = this.#start === undefined ? undefined : this.#wordFor(typeahead.draft.slice(this.#start));
      if (spelled) {
        typeahead.takeDraft();
        return this.#answer(spelled);
      }
    }
    const word = paused && key.name === "character" ? this.#wordFor(key.text) : undefined;
    if (word) {
      // "a" is a word by itself, and someone who is in mid-sentence may be choosing the next one.
      const wait = idle && !word.startsWith("a") ? ALONE_MS : PAUSE_MS;
      this.#candidate = { key, word, timer: setTimeout(() => this.#answer(word), wait) };
      return;
    }
    this.missed = true;
    typeahead.press(key);
  }

  /** A key that has not answered yet was text after all. */
  [Symbol.dispose](): void {
    if (!this.#candidate) return;
    clearTimeout(this.#candidate.timer);
    this.typeahead.press(this.#candidate.key);
    this.#candidate = undefined;
  }

  #wordFor(text: string): string | undefined {
    return this.words.find((word) => [word, word[0]].includes(folded(text)));
  }

  #answer(word: string): void {
    this.#candidate = undefined;
    if (!this.typeahead.hasWords) this.typeahead.takeDraft();
    this.done(word);
  }
}
