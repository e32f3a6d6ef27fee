// The program inside the container. It serves glovebox over stdin and stdout, and exits when they close.
import { createReadStream } from "node:fs";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream/promises";
import { toText } from "../../common/paths.ts";
import { attach, carryPipe, carryTerminal, resize, signal } from "./attach.ts";
import { trust } from "./authorities.ts";
import { Channel, type Stream, splice } from "./channel.ts";
import { jobs, run, startShells, stopForDisk } from "./command.ts";
import { takeWasFull, wasFull, watchDisk } from "./disk.ts";
import { openMirror, resetLayers, sealOf } from "./layers.ts";
import { Network } from "./network.ts";
import { nameLoopback, setRootsHome } from "./own-edits.ts";
import { choose, pack } from "./pack.ts";
import { commandLines, kill, listeningPorts } from "./processes.ts";
import { type Calls, layerPath, PROXY_PORT } from "./protocol.ts";
import { systemChanges } from "./system.ts";
import * as unshared from "./unshared.ts";
import * as views from "./views.ts";

type Handlers = {
  [Name in keyof Calls]: (
    args: Parameters<Calls[Name]>[0],
    line: Stream,
  ) => ReturnType<Calls[Name]> | Promise<ReturnType<Calls[Name]>>;
};

const network = new Network(() => channel.open("proxy"));

const handlers: Handlers = {
  async open({ views: wanted, excluded, diskLimit, home }) {
    const facts = views.open(wanted, excluded);
    nameLoopback();
    setRootsHome(home);
    watchDisk(diskLimit, wanted, stopForDisk);
    startShells(toText(wanted[0]?.path ?? "/"));
    createServer({ allowHalfOpen: true, noDelay: true }, (socket) => splice(socket, channel.open("proxy"))).listen(
      PROXY_PORT,
      "127.0.0.1",
    );
    return facts;
  },
  async run(command, line) {
    const ran = await run(command, line);
    if (!ran.busy) network.release();
    return { ...ran, changed: !ran.broken && (views.mayHaveChanged() || unshared.mayHaveChanged() || wasFull()) };
  },
  pipe: ({ fd }, line) => carryPipe(fd, line),
  terminal: carryTerminal,
  attach: ({ command, state }) => attach(command, state),
  resize,
  signal: ({ name }) => signal(name),
  system: ({ since, inViews }) => systemChanges(since, inViews),
  choose,
  pack: (_, line) => pack(line),
  log: ({ path }, line) => pipeline(createReadStream(path), line).then(() => null),
  exclude: ({ paths }) => views.exclude(paths),
  scan: async ({ openFiles, changedBases }) => ({
    ...(await views.scan(openFiles, changedBases)),
    wasFull: takeWasFull(),
  }),
  read: ({ paths }, stream) => views.read(paths, stream),
  put: ({ items }, stream) => views.write(items, stream),
  hashOriginals: ({ files }) => views.hashOriginals(files),
  lastUnscannedWrite: views.lastUnscannedWrite,
  findCopies: ({ files, places, unshared }) => views.findCopies(files, places, unshared),
  hash: ({ paths }) => views.hash(paths),
  strays: ({ places }) => unshared.strays(places),
  setAside: ({ folder, ways }) => unshared.setAside(folder, ways),
  bringBack: ({ paths }) => unshared.bringBack(paths),
  detach: ({ folders, hasJobs }) => views.detach(folders, hasJobs),
  async jobs({ stop }) {
    if (stop) await kill();
    return { jobs: jobs(), processes: commandLines(), ports: listeningPorts() };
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
  layers(layers) {
    resetLayers(layers);
    return null;
  },
  openMirror: ({ seal }) => openMirror(seal),
  seal: () => sealOf(layerPath("base", 0)),
};

const channel: Channel = new Channel(
  2,
  (frame) => process.stdout.write(frame),
  (name, args, line) => handlers[name as keyof Calls](args as never, line),
);
process.stdin.on("data", (chunk: Buffer) => channel.feed(chunk)).on("end", () => process.exit(0));
