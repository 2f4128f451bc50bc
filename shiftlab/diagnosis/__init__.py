"""Two tables in, plain answers out: did the data shift, and what does that do to a model?"""

from shiftlab.diagnosis.demo import demo
from shiftlab.diagnosis.examine import diagnose as diagnose
from shiftlab.diagnosis.findings import Diagnosis

__all__ = ["Diagnosis", "demo"]  # `diagnose` is public as `sl.diagnose`
