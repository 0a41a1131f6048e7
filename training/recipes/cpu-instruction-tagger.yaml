# The instruction parser's word tagger. To ship it, copy weights/tagger.npz to core/groundplan/language/.
version: 1
kind: tagger
name: instruction-tagger
base: sentence-transformers/all-MiniLM-L6-v2
seed: 0
width: 96
steps: 9000
learning_rate: 4.0e-3
