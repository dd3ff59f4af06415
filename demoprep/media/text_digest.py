"""BRIDGE"""

from demoprep.media.text import earlier_digests as earlier_digests
from demoprep.media.text import text_digest as text_digest
