// Finds the engine as the docker command does, and connects to it.
import { accessSync, constants, existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type Docker from "dockerode";
import { explainFullEngine, messageOf } from "../common/errors.ts";
import { unlessAbsent } from "../common/paths.ts";
import { readText } from "../common/state.ts";

const PATIENCE_SECONDS = 45;

export interface Engine {
  address: string;
  /** Only an engine behind a local socket can have the user's own folder. */
  socket?: string;
  /** The folder with ca.pem, cert.pem and key.pem. */
  certificates?: string;
  /** The context says to use TLS, and to take any certificate. */
  unverified?: boolean;
}

type Env = Record<string, string | undefined>;

/** For a call about something that the engine may not have. */
export function ignoreMissing(error: { statusCode?: number }): undefined {
  if (error.statusCode !== 404) throw error;
}

export const dockerFolder = (env: Env = process.env, home: string = homedir()): string =>
  env.DOCKER_CONFIG || join(home, ".docker");

export function readJson(file: string) {
  try {
    return JSON.parse(readText(file)?.trim() || "{}");
  } catch (error) {
    throw new Error(`Docker's ${file} is not valid JSON (${messageOf(error)}): repair it, or set DOCKER_HOST.`);
  }
}

function at(address: string, certificates?: string): Engine {
  if (address.startsWith("unix://")) return { address, socket: address.slice(7) || "/var/run/docker.sock" };
  const full = (address.includes("://") ? address : `tcp://${address}`).replace("://:", "://localhost:");
  if (/^(tcp|https?|ssh):/.test(full) && URL.canParse(full)) return { address: full, certificates };
  throw new Error(`The Docker address ${address} is not one that glovebox can use: give unix://, tcp:// or ssh://.`);
}

export function findEngine(env: Env = process.env, home: string = homedir()): Engine {
  const config = dockerFolder(env, home);
  if (env.DOCKER_HOST)
    return at(env.DOCKER_HOST, env.DOCKER_TLS_VERIFY || env.DOCKER_TLS ? env.DOCKER_CERT_PATH || config : undefined);
  const context = env.DOCKER_CONTEXT || readJson(join(config, "config.json")).currentContext || "default";
  if (context !== "default") {
    const id = Bun.SHA256.hash(context, "hex");
    const { Host: address, SkipTLSVerify } =
      readJson(join(config, "contexts/meta", id, "meta.json")).Endpoints?.docker ?? {};
    if (!address)
      throw new Error(`The Docker context "${context}" does not exist: pick one with \`docker context use\`.`);
    const certificates = join(config, "contexts/tls", id, "docker");
    return { ...at(address, existsSync(certificates) ? certificates : undefined), unverified: SkipTLSVerify };
  }
  const socket = [
    "/var/run/docker.sock",
    ...[".docker/run", ".docker/desktop", ".orbstack/run", ".colima/default", ".rd"].map((folder) =>
      join(home, folder, "docker.sock"),
    ),
    ...(env.XDG_RUNTIME_DIR
      ? ["docker.sock", "podman/podman.sock"].map((name) => `${env.XDG_RUNTIME_DIR}/${name}`)
      : []),
    "/run/podman/podman.sock",
  ].find((path) => existsSync(path));
  if (socket) return at(`unix://${socket}`);
  throw new Error("No Docker engine was found: start Docker, OrbStack, Colima or Podman, or set DOCKER_HOST.");
}

const unreachable = ({ address }: Engine, cause: string): Error =>
  new Error(`No Docker engine answers at ${address} (${cause}): start it, or set DOCKER_HOST.`);

/** The checks that cost nothing, made before any tokens are spent. */
export function checkSocket(engine: Engine): void {
  if (!engine.socket) return;
  try {
    accessSync(engine.socket, constants.W_OK);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "EACCES") throw unreachable(engine, "there is no such socket");
    throw new Error(
      `You have no permission to use ${engine.socket}: join its group (\`sudo usermod -aG docker $USER\`) and log in again.`,
    );
  }
}

/** Requests name no API version, so the engine uses its own. */
export async function connect(engine: Engine): Promise<Docker> {
  checkSocket(engine);
  // dockerode still calls url.parse().
  process.noDeprecation = true;
  const { default: Client } = await import("dockerode");
  let options: Docker.DockerOptions = { socketPath: engine.socket };
  const url = engine.socket ? undefined : new URL(engine.address);
  if (url?.protocol === "ssh:") {
    const { sshAgent } = await import("./ssh.ts");
    options = { host: "docker", port: 80, agent: sshAgent(url) } as Docker.DockerOptions;
  } else if (url) {
    const { certificates, unverified } = engine;
    const [ca, cert, key] = ["ca", "cert", "key"].map(
      (name) => certificates && unlessAbsent(() => readFileSync(join(certificates, `${name}.pem`))),
    );
    const tls = !!certificates || unverified || url.protocol === "https:";
    options = {
      host: url.hostname,
      port: url.port || (tls ? 2376 : 2375),
      protocol: tls ? "https" : "http",
      ca,
      cert,
      key,
      agent: unverified ? new (await import("node:https")).Agent({ rejectUnauthorized: false }) : undefined,
    } as Docker.DockerOptions;
  }
  // dockerode would also read the environment, and fail on settings that docker takes.
  const { env } = process;
  process.env = {};
  const docker = new Client(options);
  process.env = env;
  const dial = docker.modem.dial.bind(docker.modem);
  docker.modem.dial = (request, done) => dial(request, (error, answer) => done?.(explainFullEngine(error), answer));
  // dockerode takes a signal here, though its types do not say so.
  const ping = docker.ping as (options: object) => Promise<unknown>;
  const abortSignal = AbortSignal.timeout(PATIENCE_SECONDS * 1000);
  await ping.call(docker, { abortSignal }).catch((error) => {
    throw unreachable(engine, abortSignal.aborted ? `nothing came in ${PATIENCE_SECONDS} s` : messageOf(error).trim());
  });
  return docker;
}
