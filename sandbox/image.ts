// Builds the sandbox's image from the Dockerfile and guest inside this package. Its tag is a hash of all its inputs.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type Docker from "dockerode";
import { stateFolder } from "../common/state.ts";
import { plain } from "../common/text.ts";
import { findEngine, ignoreMissing } from "./engine.ts";

const TOOLS = [
  "build-essential cmake ninja-build pkgconf",
  "python-is-python3 python3 python3-dev python3-pip python3-venv",
  "git git-lfs patch ripgrep universal-ctags",
  "ca-certificates curl netcat-openbsd openssh-client rsync wget",
  "7zip bzip2 unzip xz-utils zip zstd",
  "bc file gawk jq less nano procps sqlite3 tree tzdata tzdata-legacy vim xxd",
].join(" ");

export interface ImageSettings {
  /** The user's own base, which gets the guest but not the usual tools. */
  image?: string;
  packages: string[];
}

function sources(): Record<string, string> {
  const root = Bun.isStandaloneExecutable ? import.meta.dir : join(import.meta.dir, "..");
  const guest = ["common", "sandbox/guest"].flatMap((folder) =>
    readdirSync(join(root, folder)).map((name) => `${folder}/${name}`),
  );
  return Object.fromEntries(
    ["Dockerfile", ...guest.sort()].map((name) => [name, readFileSync(join(root, name), "utf8")]),
  );
}

/** Nothing, if the engine has no such image. */
export const imageId = async (docker: Docker, name: string): Promise<string | undefined> =>
  (await docker.getImage(name).inspect().catch(ignoreMissing))?.Id;

/** Never by force, so the engine refuses one that a container uses. */
export const removeImage = (docker: Docker, name: string): Promise<unknown> =>
  docker.getImage(name).remove().catch(ignoreMissing);

/** The folder of the lock that runs share while they use the image with this tag. */
export const usersOfImage = (tag: string): string => join(stateFolder(), "images", tag.replace(":", "-"));

/** What the image for these settings is built from, and its tag. */
export async function recipeFor(docker: Docker, { image, packages }: ImageSettings) {
  const { GLOVEBOX_BASE_IMAGE, GLOVEBOX_BUN_IMAGE } = process.env;
  const given = {
    BASE_IMAGE: image ?? GLOVEBOX_BASE_IMAGE,
    BUN_IMAGE: GLOVEBOX_BUN_IMAGE,
    TOOLS: image ? "" : TOOLS,
    PACKAGES: packages.toSorted().join(" "),
  };
  const buildargs = Object.fromEntries(Object.entries(given).filter(([, value]) => value)) as Record<string, string>;
  const files = sources();
  // The user's image may have been pulled or built again under the same name.
  const base = image && (await imageId(docker, image).catch(() => undefined));
  const tag = `glovebox:${Bun.SHA256.hash(JSON.stringify([files, buildargs, base]), "hex").slice(0, 16)}`;
  return { files, buildargs, tag };
}

export async function ensureImage(
  docker: Docker,
  settings: ImageSettings,
  progress: (text: string) => void,
  signal?: AbortSignal,
): Promise<string> {
  const { image } = settings;
  const { files, buildargs, tag } = await recipeFor(docker, settings);
  if (await imageId(docker, tag)) return tag;

  const what = image ? `The image ${image} cannot be used` : "The sandbox image could not be built";
  const fail = (cause: string) =>
    new Error(
      `${what} (${plain(cause).trim()}): check ${image ? "--image" : "the engine's network and the packages setting"}.`,
    );
  progress("Building the sandbox image, once");
  const context = Buffer.from(await new Bun.Archive(files).bytes());
  const { dockerConfig, encodeLogins, loginsFor, proxyArguments } = await import("./build-settings.ts");
  const config = dockerConfig();
  // The Dockerfile's own two images are on Docker Hub, as is any name without a registry.
  const logins = await loginsFor(config, [buildargs.BASE_IMAGE ?? "", buildargs.BUN_IMAGE ?? ""]);
  const options = {
    t: tag,
    buildargs: { ...buildargs, ...proxyArguments(config, findEngine().address) },
    registryconfig: { base64: encodeLogins(logins) } as never,
    networkmode: process.env.GLOVEBOX_BUILD_NETWORK,
    forcerm: true,
    abortSignal: signal,
  };
  const log = await docker.buildImage(context as never, options).catch((error) => {
    throw fail(error.message);
  });
  // An abort may come after the reading has stopped.
  const lines = createInterface({ input: log }).on("error", () => {});
  let said = "";
  for await (const line of lines) {
    const { stream = "", status = "", error } = JSON.parse(line || "{}");
    if (/\/bin\/sh.*no such file/is.test(error)) throw fail("it has no shell, and needs bash");
    if (error) throw fail(/non-zero code|exit status/.test(error) ? said : error);
    const text = plain(stream || status)
      .trim()
      .split("\n")
      .at(-1);
    if (!text || /^(--->|-->|Removing intermediate)/.test(text)) continue;
    said = text;
    progress(`Building the sandbox image, once: ${text}`);
  }
  if (await imageId(docker, tag)) return tag;
  throw fail("the engine ended the build early");
}
