// Preloaded into glovebox: what is built for this host cannot run in the sandbox, as on macOS.
import { Sandbox } from "../sandbox/sandbox.ts";

const { connect } = Sandbox.prototype;
Sandbox.prototype.connect = async function () {
  await connect.call(this);
  this.runsHostPrograms = false;
};
