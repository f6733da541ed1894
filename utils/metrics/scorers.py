"""Users' copies of the first release's `hooks.py` import the scorers from this module."""

from ..protocols.qaspercut import score_qasper
from ..protocols.quac import score_quac, score_quac_official
from ..protocols.quac_helm import score_helm

__all__ = ["score_helm", "score_qasper", "score_quac", "score_quac_official"]
