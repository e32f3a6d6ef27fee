import { OPTIONS } from "../config/options.ts";

const usual = <Name extends keyof typeof OPTIONS>(name: Name): (typeof OPTIONS)[Name]["otherwise"] =>
  OPTIONS[name].otherwise;

export const HELP = `glovebox: a terminal agent that asks before anything leaves its sandbox

  glovebox                           task after task; /help lists commands
  glovebox "fix the failing test"    one task; --check CMD: until CMD passes
  make 2>&1 | glovebox "why?"        piped input is context
  glovebox exec -- CMD…, or shell    no model; reports all that happened

  diff, apply, discard [ID] [-- PATH…]   the changes that wait
  undo [ID]    list [--all]    log [ID]    prune    login    doctor    acp
  --continue, --resume [ID]    go on with a conversation      -C DIR

Changes   --review (ask at the end)  --yes (apply)  --scratch (never apply)
          --confirm (ask before each command too)  --no-input (never ask)
Folders   --share PATH (show it too)  --read PATH (show it read-only)
Network   --allow-host HOST[:PORT]  --allow-network  --publish PORT
Limits    --max-steps ${usual("maxSteps")}  --max-cost ${usual("maxCost")}  --timeout ${usual("timeout")}  --max-output ${usual("maxOutput")}
Model     --model NAME  --base-url URL  --provider NAME  --idle-timeout SECONDS
          --effort E  --show-reasoning  --summary-model NAME  --context-window N
Sandbox   --image NAME  --packages NAME  --env NAME  --unhide GLOB
          --memory ${usual("memory") / 2 ** 30}g  --cpus N  --disk ${usual("disk") / 2 ** 30}g  --mount auto|mirror|live
Installs  --keep (for the next runs)  --fresh      Output  --json  --version

Exit: 0 done, 1 failed, 2 usage, 3 limit, 4 changes wait, 130 interrupted
`;
