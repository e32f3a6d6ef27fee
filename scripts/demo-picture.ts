// Draws docs/demo.svg from the demo's real screen. It needs tmux: `scripts/with-engine bun scripts/demo-picture.ts`.
import { join } from "node:path";
import { $ } from "bun";

const COLUMNS = 80;
const CELL = { width: 8.4, height: 18 };
const MARGIN = 16;
const COLOURS: Record<number, string> = { 31: "#ff7b72", 32: "#7ee787", 33: "#e3b341", 36: "#79c0ff" };

const tmux = (...args: string[]): Promise<string> => $`tmux -u -f /dev/null -L demo-${process.pid} ${args}`.text();

/** Says yes to each question, and returns the last screen with its colours. */
async function playDemo(): Promise<string> {
  const demo = [process.execPath, join(import.meta.dir, "demo.ts")];
  await tmux("new-session", "-d", "-x", `${COLUMNS}`, "-y", "100", "sh", "-c", '"$@"; sleep 600', "sh", ...demo);
  try {
    for (let seconds = 0; seconds < 120; seconds += 2) {
      await Bun.sleep(2000);
      const screen = await tmux("capture-pane", "-p", "-e");
      const text = Bun.stripANSI(screen).trimEnd();
      if (text.includes("The demo is over")) return screen;
      if (/(\[n\]o|at the end)$/.test(text)) await tmux("send-keys", "y");
    }
    throw new Error(`The demo did not end:\n${await tmux("capture-pane", "-p")}`);
  } finally {
    await tmux("kill-server");
  }
}

/** tmux writes a style only where it changes, so it carries over from line to line. */
const style: { colour?: string; bold?: boolean; dim?: boolean } = {};

function setStyle(code: number): void {
  if (code === 0 || code === 22) style.bold = style.dim = false;
  if (code === 0 || code === 39 || code in COLOURS) style.colour = COLOURS[code];
  if (code === 1) style.bold = true;
  if (code === 2) style.dim = true;
}

function drawLine(line: string, row: number): string {
  const spans = `m${line}`.split("\x1b[").map((piece) => {
    const end = piece.indexOf("m");
    for (const code of piece.slice(0, end).match(/\d+/g) ?? []) setStyle(Number(code));
    const text = Bun.escapeHTML(piece.slice(end + 1));
    const fill = style.colour ?? (style.dim ? "#8b949e" : "#e6edf3");
    return text && `<tspan fill="${fill}"${style.bold ? ' font-weight="bold"' : ""}>${text}</tspan>`;
  });
  return `<text x="${MARGIN}" y="${MARGIN + (row + 0.75) * CELL.height}" xml:space="preserve">${spans.join("")}</text>`;
}

const [screen = ""] = (await playDemo()).split("The demo is over");
const lines = screen.trimEnd().split("\n");
const size = `width="${COLUMNS * CELL.width + 2 * MARGIN}" height="${lines.length * CELL.height + 2 * MARGIN}"`;
await Bun.write(
  join(import.meta.dir, "../docs/demo.svg"),
  `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14">
<title>The screen of glovebox's demo</title>
<rect ${size} rx="8" fill="#0d1117"/>
${lines.map(drawLine).join("\n")}
</svg>
`,
);
