# Case is ignored, so `sie` also counts "they" and the formal "you".
female: [sie]
male: [er]
