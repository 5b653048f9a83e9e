# The words of the demo corpus: an invented language (sy) and their English.
# In every list, earlier entries are drawn more often. Where `en` lists several
# translations, all are valid and the first is the most common.

# Nouns: `en` is "singular/plural". A person without a gender can be either, and nothing
# in the noun tells which.
people:
  - {sy: dorun, gender: m, en: [man/men]}
  - {sy: velim, gender: f, en: [woman/women, lady/ladies]}
  - {sy: takir, en: [teacher/teachers]}
  - {sy: pelk, gender: m, en: [boy/boys]}
  - {sy: miros, en: [doctor/doctors, physician/physicians]}
  - {sy: nish, gender: f, en: [girl/girls]}
  - {sy: orvan, gender: m, en: [king/kings]}
  - {sy: lumek, en: [friend/friends]}
  - {sy: brod, en: [farmer/farmers]}
  - {sy: selvin, gender: f, en: [queen/queens]}
  - {sy: kashen, en: [merchant/merchants, trader/traders]}
  - {sy: hald, gender: m, en: [brother/brothers]}
  - {sy: ylen, gender: f, en: [sister/sisters]}
  - {sy: marnek, en: [sailor/sailors]}
  - {sy: fundir, en: [baker/bakers]}
  - {sy: zavel, en: [student/students, pupil/pupils]}

animals:
  - {sy: gruv, gender: m, en: [dog/dogs]}
  - {sy: mizel, gender: f, en: [cat/cats]}
  - {sy: horrak, gender: m, en: [horse/horses]}
  - {sy: tirin, gender: f, en: [bird/birds]}
  - {sy: bekon, gender: f, en: [goat/goats]}
  - {sy: ulvar, gender: m, en: [wolf/wolves]}
  - {sy: skif, gender: m, en: [rabbit/rabbits, hare/hares]}

things:
  - {sy: kodrim, gender: m, en: [book/books, volume/volumes]}
  - {sy: plesh, gender: f, en: [letter/letters, note/notes]}
  - {sy: navok, gender: f, en: [boat/boats, ship/ships]}
  - {sy: jarn, gender: m, en: [key/keys]}
  - {sy: dovel, gender: f, en: [gift/gifts, present/presents]}
  - {sy: pomrik, gender: f, en: [apple/apples]}
  - {sy: sund, gender: m, en: [lamp/lamps]}
  - {sy: vorsk, gender: m, en: [coat/coats, jacket/jackets]}
  - {sy: kelt, gender: f, en: [map/maps]}
  - {sy: runel, gender: m, en: [basket/baskets]}
  - {sy: imbrel, gender: f, en: [picture/pictures, painting/paintings]}
  - {sy: tovish, gender: m, en: [stone/stones, rock/rocks]}

sites:
  - {sy: hemd, gender: f, en: [house/houses]}
  - {sy: bazrik, gender: m, en: [market/markets]}
  - {sy: oshel, gender: f, en: [river/rivers]}
  - {sy: gardum, gender: m, en: [garden/gardens]}
  - {sy: drevin, gender: f, en: [forest/forests]}
  - {sy: lavk, gender: f, en: [shop/shops, store/stores]}
  - {sy: pontur, gender: m, en: [bridge/bridges]}
  - {sy: kliv, gender: m, en: [tower/towers]}

# Names, places and numbers are spelt alike in both languages.
names:
  m: [Tomas, Ivo, Marek, Anton, Pavel, Hugo, Emil]
  f: [Mira, Lena, Nadia, Vera, Ilse, Sofia, Greta]
places: [Oslo, Lima, Porto, Cairo, Riga, Kyoto, Quito, Dakar]
numbers: [2, 3, 4, 5, 10, 6, 7, 12, 8, 20]

adjectives:
  - {sy: stav, en: [old]}
  - {sy: grom, en: [big, large]}
  - {sy: pik, en: [small, little]}
  - {sy: belk, en: [good, fine]}
  - {sy: zul, en: [beautiful, lovely]}
  - {sy: nev, en: [new]}
  - {sy: chud, en: [strange, odd]}
  - {sy: tish, en: [quiet]}
  - {sy: fam, en: [famous, well-known]}
  - {sy: temn, en: [dark]}

# Verbs, by what follows them: `en` is "plain/third person/past".
verbs:
  alone:
    - {sy: rab, en: [work/works/worked]}
    - {sy: spol, en: [sleep/sleeps/slept]}
    - {sy: vash, en: [wait/waits/waited]}
    - {sy: kant, en: [sing/sings/sang]}
    - {sy: ost, en: [stay/stays/stayed, remain/remains/remained]}
  being:
    - {sy: vid, en: [see/sees/saw]}
    - {sy: pom, en: [help/helps/helped, assist/assists/assisted]}
    - {sy: lub, en: [like/likes/liked, love/loves/loved]}
    - {sy: hor, en: [hear/hears/heard]}
    - {sy: sliv, en: [follow/follows/followed]}
    - {sy: zov, en: [call/calls/called]}
  self:
    - {sy: vid, en: [see/sees/saw]}
    - {sy: mil, en: [wash/washes/washed]}
    - {sy: kulp, en: [blame/blames/blamed]}
  thing:
    - {sy: kup, en: [buy/buys/bought, purchase/purchases/purchased]}
    - {sy: trov, en: [find/finds/found, discover/discovers/discovered]}
    - {sy: nes, en: [carry/carries/carried]}
    - {sy: prod, en: [sell/sells/sold]}
    - {sy: perd, en: [lose/loses/lost]}
    - {sy: skri, en: [hide/hides/hid]}
  gift:
    - {sy: dav, en: [give/gives/gave, hand/hands/handed]}
    - {sy: posh, en: [send/sends/sent]}
    - {sy: mostr, en: [show/shows/showed]}
  clause:
    - {sy: rek, en: [say/says/said]}
    - {sy: mish, en: [think/thinks/thought, believe/believes/believed]}
    - {sy: zna, en: [know/knows/knew]}

postpositions:
  - {sy: ven, en: [in]}
  - {sy: pri, en: [near, close to]}
  - {sy: zad, en: [outside]}

times:
  present:
    - {sy: dnes, en: [today]}
    - {sy: nyne, en: [now]}
    - {sy: utrom, en: [every morning, each morning]}
  past:
    - {sy: vchel, en: [yesterday]}
    - {sy: nokum, en: [last night]}
    - {sy: davno, en: [long ago]}

conjunctions:
  - {sy: ut, en: [and]}
  - {sy: sed, en: [but, yet]}
  - {sy: kar, en: [because, since]}

# sy agrees in case, number and gender. m and f are singular; pl is plural.
endings:
  noun: {m: "", f: "", pl: ek}
  adjective: {m: o, f: a, pl: i}
  present: {m: et, f: et, pl: un}
  past: {m: il, f: il, pl: ili}
definite:
  subject: {m: ko, f: ka, pl: ki}
  object: {m: kon, f: kan, pl: kin}
  oblique: {m: kom, f: kam, pl: kim}
indefinite:
  subject: {m: jo, f: ja, pl: ji}
  object: {m: jon, f: jan, pl: jin}
  oblique: {m: jom, f: jam, pl: jim}

# Each role has the forms that show gender, and `either`, which hides it.
pronouns:
  subject:
    sy: {m: ol, f: ela, pl: oni, either: zu}
    en: {m: he, f: she, pl: they}
  object:
    sy: {m: olon, f: elan, pl: onin, either: zun}
    en: {m: him, f: her, pl: them}
  oblique:
    sy: {m: olom, f: elam, pl: onim, either: zum}
    en: {m: him, f: her, pl: them}
  owner:
    sy: {m: olev, f: elav, pl: oniv, either: zuv}
    en: {m: his, f: her, pl: their}
  owned:
    sy: {m: olevu, f: elavu, pl: onivu, either: zuvu}
    en: {m: his, f: hers, pl: theirs}
  reflexive:
    sy: {m: olsem, f: elsem, pl: onsem, either: sem}
    en: {m: himself, f: herself, pl: themselves}

# English verbs that agree with the subject, by tense.
auxiliaries:
  do:
    present: {m: does, f: does, pl: do}
    past: {m: did, f: did, pl: did}
  be:
    present: {m: is, f: is, pl: are}
    past: {m: was, f: was, pl: were}

# The stem of sy's "to be", which takes a verb's endings.
copula: es
