"""The model card."""

from fer_core.backbones.catalog import ONET
from fer_core.records.ledger import Ledger
from fer_core.records.summary import Summary
from fer_core.report import wording
from fer_core.report.wording import markdown_text
from fer_core.settings.spelling import settings_text


def model_card(ledger: Ledger, summary: Summary) -> str:
    header, best, data = ledger.header, summary.best, ledger.header.data
    trained_on = f"{data.name}, {data.images:,} images{', all synthetic' if header.synthetic else ''}."
    if sources := ", ".join(f"{name} ({facts.images:,} images)" for name, facts in header.sources.items()):
        trained_on += f" Sources offered to the search: {sources}."
    scores = f"Balanced accuracy is {summary.balanced_accuracy:.1%}."
    if robustness := summary.robustness:
        scores += f" The worst point of the noise and blur grid is {robustness.paper_grid_worst:.1%}."
        if robustness.trained_on:
            scores += f" It trained on these kinds of damage: {', '.join(robustness.trained_on)}."
    backbones = dict.fromkeys([best.backbone, *(member.recipe.backbone for member in summary.members)])
    configuration = settings_text(best.of_learner())
    if summary.members[1:]:
        members = (f"A share of {m.share:.0%}: {settings_text(m.recipe.of_learner())}." for m in summary.members)
        configuration = f"An ensemble. {' '.join(members)}"
    sections = {
        "What it does": f"It finds the faces in a photo and labels each one's expression as one of: "
        f"{', '.join(data.classes)}. It labels how a face looks, as the training labels did. It doesn't reveal what "
        "a person feels, and shouldn't be used to judge anyone. It was not tested across ages, sexes or skin tones.",
        "Data": f"{trained_on} Their terms may limit how this model is used.",
        "Protocol": f"{wording.split_rule(header)} This model is {summary.model}.",
        "Scores": f"{' '.join(wording.answer(ledger))} {scores}",
        "Configuration": configuration,
        "Licence": "".join(f"It starts from {name}'s weights: {header.licences[name]}. " for name in backbones)
        + f"The face detector is MTCNN: {ONET.licence}.",
    }
    body = "".join(f"\n## {heading}\n\n{markdown_text(text)}\n" for heading, text in sections.items())
    return f"# {markdown_text(header.name)} on {markdown_text(data.name)}\n{body}"
