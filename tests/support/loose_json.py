"""JSON with the providers' field names in all the wrong shapes."""

from hypothesis import strategies as st

_NAMES = """type role content text tools tool_calls function name parameters properties items enum
$ref anyOf required default source image_url input parts usage usageMetadata choices candidates
message delta error code model modelVersion output prompt_tokens input_tokens cost iterations
max_tokens n stream stream_options generationConfig response_format json_schema tool_choice"""
_WORDS = st.sampled_from([*_NAMES.split(), "image", "tool_use", "message_delta", "\ud800"])
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_WORDS, inner, max_size=4),
    max_leaves=6,
)
LOOSE_OBJECTS = st.dictionaries(_WORDS, _VALUES, max_size=6)
