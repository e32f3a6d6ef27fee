// Colour, where the terminal has it and the user wants it.
const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 };

export type Style = Record<keyof typeof CODES, (text: string) => string> & { on: boolean };

export function styleFor(stream: { isTTY?: boolean }): Style {
  const on = !!stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb";
  const paints = Object.entries(CODES).map(([name, code]) => [
    name,
    (text: string) => (on && text ? `\x1b[${code}m${text}\x1b[${code < 3 ? 22 : 39}m` : text),
  ]);
  return { ...Object.fromEntries(paints), on };
}
