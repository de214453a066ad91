"""`python -m benchmarks NAME ...` runs one benchmark."""

import runpy
import sys

from ftrnn import InputError

NAMES = {
    "fleets": "real.fleets",
    "command": "real.command",
    "buildings": "real.buildings",
    "transfer": "real.simulated",
    "descriptors": "real.descriptors",
    "rivers": "real.rivers",
    "river-race": "speed.river_race",
    "service": "real.service",
    "alarms": "real.alarms",
    "chronos": "real.service_chronos",
    "functions": "speed.functions",
    "nist": "speed.nist",
    "addition": "speed.addition",
    "race": "speed.race",
    "single": "speed.single",
    "product": "speed.product",
    "scale": "speed.scale",
    "folder": "speed.folder",
    "daily": "speed.daily",
    "latency": "speed.latency",
    "cluster": "speed.cluster",
    "explain": "control.explaining",
    "control": "control.cart_pole",
    "exports": "control.exports",
    "tracking-c": "control.tracking",
    "tanks": "physics.tanks",
    "remifentanil": "physics.remifentanil",
    "constants": "physics.constants",
    "moved-constants": "physics.moved",
    "paper": "paper.suite",
    "oom-slides": "oom.slides",
    "oom-text": "oom.text",
    "oom-event-logs": "oom.event_logs",
    "oom-sharing": "oom.sharing",
    "oom-clock": "oom.clock",
    "oom-suffixes": "oom.suffixes",
    "oom-hidden-markov": "oom.hidden_markov",
    "oom-weighting": "oom.weighting",
    "oom-scoring": "oom.scoring",
    "oom-pautomac": "oom.pautomac",
    "oom-gradient": "oom.gradient",
    "oom-pomdps": "oom.pomdps",
    "oom-genomes": "oom.genomes",
}
_EXTRA = '-e ".[bench]"'
# These are too large for the extra, or pin versions of their own.
_PACKAGES = {"chronos": "chronos-forecasting", "jax_sysid": "jax-sysid"}


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in NAMES:
        sys.exit(f"usage: python -m benchmarks {{{','.join(NAMES)}}} [--help]")
    name = sys.argv.pop(1)
    try:
        runpy.run_module(f"benchmarks.{NAMES[name]}", run_name="__main__", alter_sys=True)
    except ModuleNotFoundError as error:
        sys.exit(f"{name} needs {error.name}: pip install {_PACKAGES.get(error.name, _EXTRA)}")
    except (InputError, FileNotFoundError) as error:
        sys.exit(f"{name}: {error}")


if __name__ == "__main__":
    main()
