// Sets the clock of each Node process of a bot, which then runs on from ORCHESTRATOR_CLOCK.
// Timers and the check of certificates do not ask `Date`, so neither is affected.
"use strict";

const RealDate = Date;
const realNow = Date.now;
const shift = RealDate.parse(process.env.ORCHESTRATOR_CLOCK) - realNow();
const now = () => realNow() + shift;

if (!Number.isNaN(shift)) {
  RealDate.now = now;
  globalThis.Date = new Proxy(RealDate, {
    construct: (target, given, kind) => Reflect.construct(target, given.length ? given : [now()], kind),
    apply: () => new RealDate(now()).toString(),
  });
  RealDate.prototype.constructor = globalThis.Date;

  // Given no date, these two ask the system.
  const formats = Intl.DateTimeFormat.prototype;
  const format = Object.getOwnPropertyDescriptor(formats, "format").get;
  const formatToParts = formats.formatToParts;
  Object.defineProperty(formats, "format", {
    get() {
      return (date = now()) => format.call(this)(date);
    },
  });
  formats.formatToParts = function (date = now()) {
    return formatToParts.call(this, date);
  };
}
