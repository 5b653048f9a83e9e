"""What is done to each run of a study, wherever it is carried out."""

import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

from mlsctl.engines.signals import interruptible
from mlsctl.errors import MlsctlError, StoppedError, explained
from mlsctl.studies.events import Ended

if TYPE_CHECKING:
    from mlsctl.runs.diagnosis.settings import DiagnosisSettings
    from mlsctl.runs.plan import Plan


def splits_to_decode(plan: "Plan") -> list[str]:
    """Those on which a finished run has no scores with the plan's decoding."""

    def is_scored(split: str) -> bool:
        with suppress(MlsctlError, OSError):  # Damage is for this run's worker to report.
            return plan.run.find_evaluation(split, plan.decoding) is not None
        return False

    return [split for split in plan.run.outcome.reported if not is_scored(split)]


def is_done(plan: "Plan") -> bool:
    if plan.run.status != "finished" or splits_to_decode(plan):
        return False
    if (settings := _diagnosis_of(plan)) is None:
        return True
    from mlsctl.runs.diagnosis.diagnose import is_diagnosed

    return is_diagnosed(plan.run, settings)


def carry_out(plan: "Plan") -> Ended:
    """Do what is left of a run, in the main thread. A signal stops it, with training saved."""
    try:
        with interruptible():
            _run_stages(plan)
    except (StoppedError, KeyboardInterrupt):
        return Ended("interrupted")
    except MlsctlError as error:
        return Ended("failed", str(error))
    except OSError as error:
        return Ended("failed", explained(error).cause)
    except Exception as error:  # Even a bug costs only this run.
        traceback.print_exc()
        return Ended("failed", f"{type(error).__name__}: {error}")
    return Ended("finished")


def _run_stages(plan: "Plan") -> None:
    from mlsctl.runs.evaluate import Evaluator
    from mlsctl.runs.train import train

    run = train(plan)
    if splits := splits_to_decode(plan):
        with run.held():
            evaluator = Evaluator(run, device=plan.runtime.device, threads=plan.runtime.threads)
            for split in splits:
                evaluator.evaluate(split, plan.decoding)
    if settings := _diagnosis_of(plan):
        from mlsctl.runs.diagnosis.diagnose import diagnose

        diagnose(run, settings, device=plan.runtime.device, threads=plan.runtime.threads)


def _diagnosis_of(plan: "Plan") -> "DiagnosisSettings | None":
    from mlsctl.studies.diagnosed_plan import DiagnosedPlan

    return plan.diagnosis if isinstance(plan, DiagnosedPlan) else None
