"""Keeps the settings ConfigMap true for as long as this extender leads."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress

from firstdone.cluster.config_map import SETTINGS, Stored
from firstdone.cluster.stored_settings import settings_text
from firstdone.controller.pacing import Pacer
from firstdone.formats.settings import RENEW_S
from firstdone.kube.client import Api, ApiError
from firstdone.scheduler.settings import Settings

POLL_S = 0.5
RETRY_S = 10.0


class SettingsWriter:
    """Writes the settings on taking the lead, renews them, and takes them back at shutdown."""

    def __init__(
        self, api: Api, settings: Settings, *, clock: Callable[[], float], leading: Callable[[], bool]
    ) -> None:
        self._api, self._settings, self._clock, self._leading = api, settings, clock, leading
        self._pacer = Pacer(f"writing {SETTINGS}, which only the commands read,")
        self._stored: Stored | None = None
        self._due = -math.inf

    async def run(self) -> None:
        await self._pacer.repeat(self._renew_if_due, rest=POLL_S)

    def withdraw(self) -> None:
        """It conflicts, and so changes nothing, if another extender has since written its own."""
        if self._stored:
            with suppress(ApiError):
                SETTINGS.save(self._api, "", over=self._stored)

    async def _renew_if_due(self) -> None:
        now = self._clock()
        if not self._leading():
            self._due = -math.inf
        elif now >= self._due:
            text, self._due = settings_text(self._settings, now), now + RETRY_S
            self._stored = await asyncio.to_thread(SETTINGS.change, self._api, lambda stored: text)
            self._due = now + RENEW_S
            self._pacer.recovered()
