// Puts a question on the terminal and reads its answer. The caller has the terminal to itself meanwhile.
import { unlessAborted } from "../common/async.ts";
import type { Answer, FileChange, Question } from "../common/events.ts";
import { AnswerReader } from "./answer-reader.ts";
import { changeLines } from "./format.ts";
import type { Keyboard } from "./keyboard.ts";
import type { Key } from "./keys.ts";
import type { Pager } from "./pager.ts";
import { pickFiles } from "./pick.ts";
import { CONFIRM_ALWAYS, type Wording, wording, wordOf } from "./questions.ts";
import type { Screen } from "./screen.ts";
import type { Typeahead } from "./typeahead.ts";

/** Ctrl-O and Ctrl-Z end a reading like an answer, and the question is then put again. */
const ASIDES = ["page", "suspend"];

export class Dialog {
  /** `stop` gets Ctrl-C and Esc. */
  constructor(
    private readonly screen: Screen,
    private readonly keyboard: Keyboard,
    private readonly typeahead: Typeahead,
    private readonly pager: Pager,
    private readonly stop: (key: Key) => void,
  ) {}

  async ask(question: Question, signal: AbortSignal): Promise<Answer | undefined> {
    const { screen, keyboard } = this;
    const files = "files" in question ? question.files : [];
    for (;;) {
      const word = await this.#choose(wording(question), signal, files);
      if (word === undefined) return;
      if (word === "pick")
        return pickFiles(files, (file, asked) => {
          screen.stream.write(screen.indented(changeLines([file], screen.style)));
          return this.#choose(asked, signal, [file]);
        });
      if (word === "tell") {
        const { editLine } = await import("./line-editor.ts");
        const reason = await editLine(keyboard, screen.stream, { prompt: "Why not? ", endsOn: "escape" }, signal);
        if (reason?.key === "enter") return { choice: "no", reason: reason.line };
        if (reason?.key === "interrupt" || reason?.key === "escape") return void this.stop({ name: reason.key });
      } else if (word === "always") {
        const sure = await this.#choose(CONFIRM_ALWAYS, signal);
        if (sure !== "no") return sure ? { choice: "always" } : undefined;
      } else return { choice: word || "no" } as Answer;
    }
  }

  /**
   * One of `words`, each of which starts with its key. Enter gives "no" if that is among them, else "".
   * It asks again after paging a result or the diff of `files`, and after Ctrl-Z.
   */
  async word(
    prompt: string,
    words: string[],
    signal: AbortSignal,
    files: FileChange[] = [],
  ): Promise<string | undefined> {
    for (;;) {
      const word = await this.#read(prompt, words, signal);
      if (word === "page") await this.pager.output();
      else if (word === "diff") await this.pager.diff(files);
      else if (word !== "suspend") return word;
    }
  }

  #choose({ title, choices }: Wording, signal: AbortSignal, files?: FileChange[]): Promise<string | undefined> {
    const { style, width } = this.screen;
    let prompt = style.bold(style.yellow(title));
    for (const [n, choice] of choices.entries()) {
      const label = `[${style.bold(choice[0] ?? "")}]${choice.slice(1)}`;
      const fits = Bun.stringWidth(`${prompt.split("\n").at(-1)}  ${label} y`) < width;
      prompt += (fits ? (n ? "  " : " ") : "\n  ") + label;
    }
    return this.word(prompt, choices.map(wordOf), signal, files);
  }

  async #read(prompt: string, words: string[], signal: AbortSignal): Promise<string | undefined> {
    const { screen, keyboard, typeahead, stop } = this;
    screen.footer = () => typeahead.rows(screen);
    await keyboard.drain();
    screen.draw();
    // Someone who has just stopped typing can then answer as soon as they see the question.
    if (typeahead.untilPause) await unlessAborted(Bun.sleep(typeahead.untilPause + 1), signal);
    if (signal.aborted) return;

    screen.erase();
    screen.stream.write(`${prompt} `);
    // The question is printed once. The cursor leaves it when there is something to show below.
    let below = false;
    let reader: AnswerReader | undefined;
    const keys = words.map((word) => word[0]).join(", ");
    const hint = screen.style.yellow(`  That is no answer. Pause, then press one key: ${keys}.`);
    // A key is shown while it waits to answer, or it would be pressed again.
    let echoed = "";
    const echo = (key: string) => {
      if (key !== echoed && !below) screen.stream.write((echoed && "\b \b") + key);
      echoed = key;
    };
    screen.footer = () => {
      const pending = reader?.pending ?? "";
      echo(pending);
      const typed = [...typeahead.rows(screen), ...(below && pending ? [`  ${pending}`] : [])];
      const rows = reader?.missed ? [hint, ...typed] : typed;
      if (rows.length && !below) screen.stream.write("\n");
      below ||= rows.length > 0;
      return rows;
    };
    screen.draw();
    let stoppedBy: Key | undefined;
    const word = await keyboard.read<string>((done) => {
      reader = new AnswerReader(words, typeahead, done);
      return (key) => {
        if (ASIDES.includes(key.name)) return done(key.name);
        if (key.name !== "interrupt" && key.name !== "escape") return reader?.press(key);
        stoppedBy = key;
        done(undefined);
      };
    }, signal);
    reader?.[Symbol.dispose]();
    screen.footer = () => [];
    screen.erase();
    const key = word && words.includes(word) ? word.charAt(0) : "";
    echo(key);
    screen.stream.write(below ? `  ${key}\n` : "\n");
    // Outside a task this exits at once, so the question's line is ended first.
    if (stoppedBy) stop(stoppedBy);
    return word;
  }
}
