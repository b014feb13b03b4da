"""Keeps the settings ConfigMap true for as long as this extender leads."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import suppress

from firstdone.cluster import stored_settings
from firstdone.cluster.files import Document
from firstdone.kube.client import Api, ApiError
from firstdone.scheduler.settings import Settings

log = logging.getLogger(__name__)

POLL_S = 0.5
RETRY_S = 10.0


class SettingsWriter:
    """Writes the settings on taking the lead, renews them, and takes them back at shutdown."""

    def __init__(
        self, api: Api, settings: Settings, *, clock: Callable[[], float], leading: Callable[[], bool]
    ) -> None:
        self._api, self._settings, self._clock, self._leading = api, settings, clock, leading
        self._stored: Document | None = None
        self._due = -math.inf
        self._trouble: int | None = None

    async def run(self) -> None:
        while True:
            if not self._leading():
                self._due = -math.inf
            elif self._clock() >= self._due:
                await asyncio.to_thread(self._renew)
            await asyncio.sleep(POLL_S)

    def withdraw(self) -> None:
        """It conflicts, and so changes nothing, if another extender has since written its own."""
        if self._stored:
            with suppress(ApiError):
                stored_settings.store(self._api, self._stored | {"data": {}})

    def _renew(self) -> None:
        now = self._clock()
        try:
            self._stored = stored_settings.store(self._api, stored_settings.document_for(self._settings, now))
            self._due, self._trouble = now + stored_settings.RENEW_S, None
        except ApiError as error:
            if error.status != self._trouble:
                log.warning(
                    "cannot write %s, which only `firstdone queue` reads: %s", stored_settings.NAME, error
                )
            self._due, self._trouble = now + RETRY_S, error.status
