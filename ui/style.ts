// Colour, where the terminal has it and the user wants it.
import { styleText } from "node:util";

const NAMES = ["bold", "dim", "red", "green", "yellow", "cyan"] as const;

export type Style = Record<(typeof NAMES)[number], (text: string) => string> & { on: boolean };

export function styleFor(stream: { isTTY?: boolean }): Style {
  const on = !!stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  const paints = NAMES.map((name) => [
    name,
    (text: string) => (on && text ? styleText(name, text, { validateStream: false }) : text),
  ]);
  return { ...Object.fromEntries(paints), on };
}
