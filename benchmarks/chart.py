"""Draws the README's chart: `python -m benchmarks.chart RESULTS.json > docs/speed.svg`."""

import json
import sys
from html import escape
from pathlib import Path

# Each bar's caption, and its job.
JOBS = {
    "Build, Chinese characters, 99 MB": "build, char, news×10",
    "Build, English words, 35 MB": "build, word, prose",
    "Tokenize for BERT, Chinese, 10 MB": "build in memory, google-bert/bert-base-chinese, news",
    "Tokenize for RoBERTa, English, 35 MB": "build in memory, FacebookAI/roberta-base, prose",
    "One shuffled epoch": "epoch, news, 128 × 32",
    "Pick word vectors from 286 MB": "vectors: 4,762 words, text (286 MB)",
    "Train the default classifier": "train on news, file to saved model",
    "Predict": "predict the 180,000 texts of news (fastText's are already tokenised)",
}
WIDTH, ROW, LEFT, LONGEST_BAR = 840, 30, 270, 300


def chart(results: list[dict]) -> str:
    by_job = {result["job"]: result for result in results}
    bars = []
    for caption, job in JOBS.items():
        seconds, peer = by_job[job]["seconds"], by_job[job]["against"]
        bars.append((caption, seconds[peer] / seconds["lexpack"], peer))
    scale = LONGEST_BAR / max(ratio for _, ratio, _ in bars)
    height = ROW * (len(bars) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        'font-family="system-ui, sans-serif" font-size="14" fill="#1f2328">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        f'<text x="{LEFT}" y="22" font-weight="bold">Times as fast as the peer (dashed: 1×)</text>',
    ]
    for row, (caption, ratio, peer) in enumerate(bars):
        top, length = ROW * (row + 1) + 8, round(ratio * scale)
        parts += [
            f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{escape(caption)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="#2f6fde"/>',
            f'<text x="{LEFT + length + 8}" y="{top + 15}">{ratio:.1f}× {escape(peer)}</text>',
        ]
    one = LEFT + round(scale)
    parts.append(
        f'<path d="M{one} {ROW + 2}V{height - 22}" stroke="#1f2328" stroke-dasharray="4"/>'
    )
    return "\n".join([*parts, "</svg>"])


if __name__ == "__main__":
    print(chart(json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))))
