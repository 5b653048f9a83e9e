"""The plan of a run that a study also diagnoses. Executors pass it on like any other."""

from dataclasses import dataclass

from mlsctl.runs.diagnosis.settings import DiagnosisSettings
from mlsctl.runs.plan import Plan


@dataclass(frozen=True, kw_only=True)
class DiagnosedPlan(Plan):
    diagnosis: DiagnosisSettings
