"""What "the same computation" means, for shared work and for the journal.

A fingerprint covers an object's whole state and the code behind it, and is the same in every interpreter. Where that
cannot be told, it is unique: doubt costs a fit, never a wrong score. Journals are keyed by these, so a change to how
a library's objects are described would lose users' saved scores.
"""

from cvdist.fingerprint.values import Fingerprinter

__all__ = ["Fingerprinter"]
