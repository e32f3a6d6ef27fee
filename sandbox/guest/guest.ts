// The program inside the container. It serves glovebox over stdin and stdout, and exits when they close.
import { constants, createReadStream, mkdtempSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import { list, raw, stat, unlessAbsent } from "../../common/paths.ts";
import { contents } from "../../common/transfer.ts";
import { trust } from "./authorities.ts";
import { Channel, type Stream, splice } from "./channel.ts";
import { jobs, run, startSpare, stopForDisk } from "./command.ts";
import { watchDisk } from "./disk.ts";
import { prepareLayers, put } from "./files.ts";
import { Network } from "./network.ts";
import { kill, listeningPorts } from "./processes.ts";
import { BASE, type Calls, PROXY_PORT, VIEW } from "./protocol.ts";
import { Scanner } from "./scan.ts";

type Handlers = {
  [Name in keyof Calls]: (args: Parameters<Calls[Name]>[0], line: Stream) => Promise<ReturnType<Calls[Name]>>;
};

let scanner: Scanner;
const network = new Network(() => channel.open("proxy"));

const handlers: Handlers = {
  async open({ witnesses, ordinary, diskLimit }) {
    // Renaming a new folder needs the same xattr as deleting an old one, and leaves nothing behind.
    const probe = mkdtempSync(`${VIEW}/.probe`);
    renameSync(probe, `${probe}d`);
    // Only where all layers share a file system does the overlay give a file the device of its folder.
    writeFileSync(`${probe}d/file`, "");
    const oneFileSystem = stat(`${probe}d/file`)?.dev === stat(VIEW)?.dev;
    rmSync(`${probe}d`, { recursive: true });
    scanner = new Scanner(new Set(ordinary), oneFileSystem);
    scanner.look();
    watchDisk(diskLimit, stopForDisk);
    setTimeout(startSpare);
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) => splice(socket, channel.open("proxy"))).listen(
      PROXY_PORT,
      "127.0.0.1",
    );
    return { names: list(BASE), ctimes: witnesses.map((path) => stat(`${BASE}/${path}`)?.ctimeMs ?? -1) };
  },
  async run({ command, state, cap }, line) {
    const ran = await run(command, state, cap, line);
    if (!ran.busy) network.release();
    return { ...ran, changed: !ran.broken && scanner.look() };
  },
  scan: ({ all }) => scanner.report(all),
  async read({ paths }, line) {
    // A job may have put a pipe where the file was.
    const open = (path: string) => unlessAbsent(() => openSync(raw(`${VIEW}/${path}`), constants.O_NONBLOCK));
    await pipeline(contents(paths.map((path) => ({ size: scanner.sizeOf(path), open: () => open(path) }))), line);
    return paths.filter((path) => scanner.hasMovedOn(path));
  },
  async put({ root, items }, line) {
    await put(root, items, line);
    if (root === VIEW) await scanner.forget(new Set(items.map(({ path }) => path)));
    return null;
  },
  log: ({ path }, line) => pipeline(createReadStream(path), line).then(() => null),
  async jobs({ stop }) {
    if (stop) await kill();
    return { jobs: jobs(), ports: listeningPorts() };
  },
  connect({ port }, line) {
    return splice(
      connect({ port, host: "localhost", autoSelectFamily: true, allowHalfOpen: true, noDelay: true }),
      line,
    );
  },
  network({ grants, loopback, certificates }) {
    trust(certificates);
    return network.configure(grants, loopback);
  },
  async layers({ keep, hide, modes }) {
    prepareLayers(keep, hide, new Map(modes));
    return null;
  },
};

const channel: Channel = new Channel(
  2,
  (frame) => process.stdout.write(frame),
  (name, args, line) => handlers[name as keyof Calls](args as never, line),
);
process.stdin.on("data", (chunk: Buffer) => channel.feed(chunk)).on("end", () => process.exit(0));
