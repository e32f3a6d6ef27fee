// `glovebox acp`: serves the Agent Client Protocol on stdio, with one session for each chat panel.
import { relative } from "node:path";
import { Writable } from "node:stream";
import { fileURLToPath } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { realPath } from "../changes/disk.ts";
import { Project } from "../changes/project.ts";
import { messageOf } from "../common/errors.ts";
import { newId } from "../common/text.ts";
import { findEndpoint, requireUsable, stayingWith } from "../config/keys.ts";
import type { Settings } from "../config/settings.ts";
import type { FromEditor } from "../conversation/attachments.ts";
import type { Task } from "../conversation/composer.ts";
import { findConversation, lastEndpoint } from "../conversation/history.ts";
import { readEvents } from "../conversation/replay.ts";
import { Session } from "../conversation/session.ts";
import { version } from "../package.json";
import { Panel } from "./panel.ts";
import { runSlash, SLASH } from "./slash.ts";

interface Open {
  session: Session;
  panel: Panel;
  turn?: { stop: AbortController; over: Promise<unknown> };
}

/** The editor sends a file as a link or with its contents: where the user named it, or unasked, as the open file. */
function toTask({ project }: Session, prompt: acp.ContentBlock[]): Task {
  const pathOf = (uri: string) =>
    uri.startsWith("file:") ? realPath(fileURLToPath(uri.replace(/[?#].*/, ""))) : undefined;
  const nameOf = (path: string) => relative(`${project.root}/${project.start}`, path) || ".";
  const quoted = (path: string) => `"${nameOf(path).replace(/["\\]/g, "\\$&")}"`;
  const textOf = (block?: acp.ContentBlock) => (block?.type === "text" ? block.text : "");
  const fromEditor: FromEditor[] = [];
  const words = prompt.map((block, n) => {
    if (block.type === "resource_link") {
      const path = pathOf(block.uri);
      const [, from, to = from] = /#L(\d+)(?:[:-]L?(\d+))?$/.exec(block.uri) ?? [];
      return path ? `@${quoted(path)}${from ? `:${from}-${to}` : ""}` : block.uri;
    }
    if (block.type === "image")
      fromEditor.push({ file: pathOf(block.uri ?? ""), contents: Buffer.from(block.data, "base64") });
    if (block.type !== "resource") return textOf(block);
    const { resource } = block;
    const { uri } = resource;
    const path = pathOf(uri);
    const contents = "text" in resource ? resource.text : Buffer.from(resource.blob, "base64");
    fromEditor.push({ file: path, lines: /#L(.*)/.exec(uri)?.[1], contents });
    const inSentence = textOf(prompt[n - 1]).endsWith(" ") || textOf(prompt[n + 1]).startsWith(" ");
    return inSentence ? (path ? quoted(path) : uri) : "";
  });
  const text = words.reduce((text, word) => text + (/\S$/.test(text) && /^\S/.test(word) ? " " : "") + word, "");
  return { text: text.trim(), fromEditor };
}

/** Editors show an error's message, and the SDK would replace that of any other kind. */
const explained = <T>(work: Promise<T>): Promise<T> =>
  work.catch((error) => {
    throw new acp.RequestError(-32_603, messageOf(error));
  });

export async function serve(settings: Settings): Promise<number> {
  const sessions = new Map<string, Open>();
  const close = async (id: string) => {
    const open = sessions.get(id);
    sessions.delete(id);
    open?.turn?.stop.abort();
    await open?.turn?.over.catch(() => {});
    await open?.session.close();
  };

  async function open(client: acp.AgentContext, cwd: string, saved?: string): Promise<{ sessionId: string }> {
    const project = new Project(cwd);
    if (saved) await close(saved);
    const id = saved ? findConversation(project, saved).id : newId();
    const endpoint = requireUsable(await findEndpoint(stayingWith(lastEndpoint(project, id), settings)));
    const panel = new Panel(client, id, project.root, settings);
    const session = new Session(project, settings, endpoint, panel, id);
    sessions.set(id, { session, panel });
    if (saved) await panel.replay(readEvents(session.history));
    panel.offerCommands(SLASH);
    return { sessionId: id };
  }

  async function prompt({ sessionId, prompt }: acp.PromptRequest): Promise<acp.PromptResponse> {
    const open = sessions.get(sessionId);
    if (!open || open.turn)
      throw new Error(open ? "This conversation is busy with a task." : `There is no open conversation ${sessionId}.`);
    const { session, panel } = open;
    const stop = new AbortController();
    const task = toTask(session, prompt);
    const over = panel.during(stop.signal, async () =>
      (await runSlash(SLASH, session, task.text, stop.signal)) ? undefined : session.task(task, stop.signal),
    );
    open.turn = { stop, over };
    const result = await over.finally(() => {
      open.turn = undefined;
    });
    if (result?.status === "failed") throw new Error(result.reason);
    return {
      stopReason: stop.signal.aborted ? "cancelled" : result?.status === "limit" ? "max_turn_requests" : "end_turn",
      ...(result?.check && { _meta: { check: result.check } }),
    };
  }

  const connection = acp
    .agent({ name: "glovebox" })
    .onRequest("initialize", () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "glovebox", version },
      agentCapabilities: {
        loadSession: true,
        promptCapabilities: { embeddedContext: true, image: true },
        sessionCapabilities: { close: {} },
      },
    }))
    .onRequest("session/new", ({ client, params }) => explained(open(client, params.cwd)))
    .onRequest("session/load", ({ client, params }) =>
      explained(open(client, params.cwd, params.sessionId).then(() => ({}))),
    )
    .onRequest("session/close", ({ params }) => explained(close(params.sessionId).then(() => ({}))))
    .onRequest("session/prompt", ({ params }) => explained(prompt(params)))
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.turn?.stop.abort())
    .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Bun.stdin.stream()));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => connection.close());
  await connection.closed;
  await Promise.all([...sessions.keys()].map(close));
  return 0;
}
