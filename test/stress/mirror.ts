// A mirror under SIGKILLs, and under many runs at once.
import { expect, test } from "bun:test";
import { isStored, killDuring, watchedWorld } from "./kills.ts";

const FILES = 300;

/** A project whose files all change with each version, so that every start has a mirror to refresh. */
function versioned() {
  const w = watchedWorld({ a: "" });
  const setVersion = (version) => {
    for (let n = 0; n < FILES; n++) w.write(`d${n % 30}/f${n}`, `${version}\n`);
    w.sh(`rm -f only*; touch only${version}`);
  };
  const start = () => w.start(undefined, ["exec", "--", "sh", "-c", "cat d*/f* | uniq -c | xargs; ls only*"]);
  const expectVersion = async ({ done }, version) => {
    const { code, stdout, stderr } = await done;
    expect([code, stdout], stderr).toEqual([0, `${FILES} ${version}\nonly${version}\n`]);
  };
  return { w, setVersion, start, expectVersion };
}

test("a run that is killed while it refreshes the mirror never makes the next one see other files", async () => {
  const { w, setVersion, start, expectVersion } = versioned();
  setVersion("first");
  await expectVersion(start(), "first");
  // A mirror has no manifest while it is being changed.
  const hasManifest = () => isStored(w, "mirrors/*/manifest");
  await killDuring("mirror", w, (round) => {
    setVersion(round);
    async function check() {
      // Half of the next runs find the host changed again.
      const version = round % 2 ? round : `${round}b`;
      if (version !== round) setVersion(version);
      await expectVersion(start(), version);
    }
    return { child: start().child, hasBegun: () => !hasManifest(), hasEnded: hasManifest, check };
  });
});

test("20 runs at once on one mirror all see the project as it is", async () => {
  const { setVersion, start, expectVersion } = versioned();
  // First there is no mirror, and then an outdated one.
  for (const version of [1, 2]) {
    setVersion(version);
    await Promise.all(Array.from({ length: 20 }, () => expectVersion(start(), version)));
  }
});
