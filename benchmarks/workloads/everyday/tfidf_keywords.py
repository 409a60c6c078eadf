"""Keywords by tf-idf, and the commonest bigrams, from split and stripped text."""

# %%
import math
import random
import string
from collections import Counter, defaultdict

random.seed(4)
vocabulary = ["".join(random.choices(string.ascii_lowercase, k=random.randint(2, 9))) for _ in range(4000)]
zipf = [1 / rank for rank in range(1, len(vocabulary) + 1)]
words = random.choices(vocabulary, zipf, k=500_000)
sentences = [" ".join(words[i : i + 12]).capitalize() + random.choice(".?!") for i in range(0, len(words), 12)]
documents = [" ".join(sentences[i : i + 20]) for i in range(0, len(sentences), 20)]
stopwords = set(vocabulary[:15])


def tokenize(text):
    tokens = [word.strip(string.punctuation) for word in text.lower().split()]
    return [token for token in tokens if len(token) > 2 and token not in stopwords]


# %% graphjit
tokenized = [tokenize(doc) for doc in documents]
doc_freq = defaultdict(int)
bigrams = Counter()
for tokens in tokenized:
    for word in set(tokens):
        doc_freq[word] += 1
    bigrams.update(zip(tokens, tokens[1:]))
keywords = []
for tokens in tokenized:
    scores = {w: n / len(tokens) * math.log(len(documents) / doc_freq[w]) for w, n in Counter(tokens).items()}
    keywords.append(sorted(scores, key=scores.get, reverse=True)[:3])
top_bigrams = bigrams.most_common(10)
