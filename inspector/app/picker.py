"""What `opscope` alone shows: the samples, and a way to a file of one's own."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import OptionList, Static
from textual_fspicker import FileOpen, Filters

from inspector.compare.comparison import Comparison
from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import OpscopeError
from runtime.formats.registry import FORMATS
from runtime.text import printable
from samples import FOLDER, SAMPLES, Sample
from widgets.bars import HintBar


@dataclass(frozen=True, slots=True)
class PickedModel:
    job: Job
    comparison: Comparison | None = None

    @staticmethod
    def of(sample: Sample) -> "PickedModel":
        sources = (str(FOLDER / sample.source),) if sample.source else ()
        options = InputOptions(sources, shapes=(sample.shape,) if sample.shape else ())
        job = Job.open(sample.path, options, precision=sample.precision)
        return PickedModel(
            job, compare(job, FOLDER / sample.reference, isolate=sample.isolate) if sample.reference else None
        )


class PickerApp(App[PickedModel]):
    TITLE = "opscope"
    CSS = """
    #title { padding: 1 0; }
    OptionList, OptionList:focus { height: 1fr; max-height: 100%; border: none; padding: 0; background: $background; }
    OptionList { text-wrap: nowrap; text-overflow: ellipsis; }
    FileOpen Dialog { width: 100%; height: 100%; }
    #problem { padding: 0 2; color: $text-error; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("q,escape,ctrl+c", "quit"),
        Binding("o", "browse"),
        Binding("j", "move(1)"),
        Binding("k", "move(-1)"),
    ]

    def __init__(self, open_job: Callable[[Path], Job]) -> None:
        super().__init__()
        self._open_job = open_job

    def compose(self) -> ComposeResult:
        def entry(title: str, description: str) -> Text:
            return Text.assemble((f"{title:<22}", "bold"), description, no_wrap=True, overflow="ellipsis")

        yield Static(Text.assemble(("opscope", "bold"), "  gdb for on-device neural networks"), id="title")
        own = entry("Open a file…", " ".join(f".{name}" for name in FORMATS))
        yield OptionList(*(entry(each.title, each.description) for each in SAMPLES), None, own)
        yield Static(id="problem")
        hints = HintBar()
        hints.show("Enter open the sample  o open a file  q quit")
        yield hints

    def action_move(self, by: int) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if by > 0 else options.action_cursor_up()

    def action_browse(self) -> None:
        filters = Filters(("Models", lambda path: path.suffix.lower()[1:] in FORMATS), ("All files", lambda _: True))
        self.push_screen(FileOpen(title="Open a model", filters=filters), self._open)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if len(self.screen_stack) > 1:
            return
        if event.option_index == len(SAMPLES):
            self.action_browse()
        else:
            self.exit(PickedModel.of(SAMPLES[event.option_index]))

    def _open(self, path: Path | None) -> None:
        if path is None:
            return
        try:
            job = self._open_job(path)
            job.stepper()  # reads the inputs, so that a fault in them is shown here too
        except OpscopeError as error:
            self.query_one("#problem", Static).update(Text(printable(str(error))))
        else:
            self.exit(PickedModel(job))
