def first_digit(prompt, completion, prompt_ids, completion_ids, answer, **_):
    return float(completion.startswith(answer))
